// The limits of the probe language. docs/probes.md states them.
#pragma once

#include <cstddef>
#include <cstdint>

namespace weft::lang {

// Past these, a probe is refused.
constexpr size_t kMaxProbes = 4096;
constexpr size_t kMaxProbeLength = 8192;
constexpr size_t kMaxNesting = 64;            // parentheses, brackets, casts and prefix operators
constexpr size_t kMaxExpressionHeight = 256;  // also counts each link of a chain such as a + b + c
constexpr size_t kMaxActions = 32;
constexpr size_t kMaxValues = 64;         // the expressions of one event, or of one key
constexpr size_t kMaxOperations = 16384;  // of one expression, with the locations of its variables

// Past these, a value is cut and marked as truncated.
constexpr uint16_t kMaxStringSize = 256;
constexpr uint16_t kMaxObjectSize = 1024;
constexpr uint16_t kMaxStackDepth = 64;
constexpr uint16_t kMaxStatedSize = 4000;  // of str(p, n) and bytes(p, n)
constexpr uint16_t kMaxPackedSize = 2048;  // of a value with the contents of its containers
constexpr uint32_t kMaxElements = 200;     // of each container there
constexpr size_t kMaxPackedParts = 512;    // members and element types that one value is taken apart into
constexpr size_t kMaxSelfNesting = 3;      // of a container that holds its own type
// Where a record would not fit in kMaxRecordSize, the large ones shrink, and then the first two are halved as
// far as these.
constexpr uint16_t kLeastStringSize = 16;
constexpr uint16_t kLeastObjectSize = 32;

// Past these, a walk gives up.
constexpr uint32_t kMaxScanRounds = 16384;
constexpr uint32_t kMaxTreeRounds = 256;

// Further strings inside one collected struct or array are shown as pointers.
constexpr size_t kMaxInnerStrings = 8;
// A larger parameter is left out of a return probe's $args, so that it does not take every entry slot.
constexpr size_t kMaxSavedArgumentSize = 32;

}  // namespace weft::lang
