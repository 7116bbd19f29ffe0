// Sampled stacks, added up by module, thread, function and source line, and as a call tree.
#pragma once

#include "analysis/stack_profile.h"

namespace weft::analysis {

// Samples stand for unequal amounts of their event when the kernel adjusts the period to hold a frequency.
struct SampleShare {
  uint64_t samples = 0;
  uint64_t weight = 0;

  void operator+=(SampleShare other) {
    samples += other.samples;
    weight += other.weight;
  }
};

SampleShare share_of(const StackProfile::Stack& stack);

// Each list has the heaviest first.
struct Hotspots {
  // A function's `self` includes the code that is inlined into it, so an inlined one has none.
  struct Row {
    uint32_t index = 0;  // of the module or the function
    SampleShare self;
    SampleShare total;  // a stack counts once, however often it holds the module or the function
  };

  struct Line {
    StackProfile::Frame frame;
    SampleShare self;
  };

  struct Thread {
    std::string name;
    SampleShare self;
  };

  // A function that calls itself is one node.
  struct Node {
    std::optional<uint32_t> function;  // none at the root, and for what cut stacks lack
    SampleShare self;
    SampleShare total;
    std::vector<uint32_t> callees;
  };

  SampleShare all;
  std::vector<Row> modules;
  std::vector<Row> functions;
  std::vector<Line> lines;
  std::vector<Thread> threads;
  std::vector<Node> tree;  // the root comes first
};

// The profile has the measures of make_sample_feeder().
Hotspots find_hotspots(const StackProfile& profile);

}  // namespace weft::analysis
