// What `weft calls` puts in bodies. It runs while probes are paused too, so that the stacks stay right.
#include "features/calls/x86_64/work.h"

#include "features/calls/x86_64/routines.h"

namespace weft::codegen::calls {
namespace {

void call_entry(Emitter& code, Entry entry) { call_built_in_routine(code, static_cast<size_t>(entry)); }

// For a site where rsp points to the return address.
void introduce_thread(const BuiltInSite& site, uint32_t exiting_function, const Label& asked) {
  Emitter& code = site.code;
  const Label is_first_hit = code.newLabel();
  code.cmp(WEFT_CALL_STATE(code, top), 0);
  code.je(is_first_hit);
  const Label done = code.here();
  code.out_of_line([&] {
    code.bind(is_first_hit);
    site.load_stack_pointer(rax);
    code.mov(edx, exiting_function);
    call_entry(code, Entry::introduce);
    code.test(eax, eax);
    code.jz(asked);
    code.jmp(done);
  });
}

class CallWork : public BuiltIn {
 public:
  [[nodiscard]] bool ignores_pauses() const final { return true; }
};

class EntryWork final : public CallWork {
 public:
  EntryWork(Settings settings, uint32_t function) : settings_(settings), function_(function) {}

  void emit_questions(const BuiltInSite& site, const Label& asked) const override {
    if (settings_.asks_for_open_calls) introduce_thread(site, 0, asked);
  }

  void emit(const BuiltInSite& site) const override {
    site.load_stack_pointer(rax);
    site.code.mov(edx, function_);
    call_entry(site.code, Entry::enter);
  }

 private:
  Settings settings_;
  uint32_t function_;
};

class ExitWork final : public CallWork {
 public:
  ExitWork(Settings settings, uint32_t function, std::function<bool(FileAddress)> is_probed)
      : settings_(settings), function_(function), is_probed_(std::move(is_probed)) {}

  [[nodiscard]] bool needs_return_site(const Exit& exit) const override {
    return !exit.is_fall && (!exit.target || !is_probed_(*exit.target));
  }

  // An indirect jump may be one inside the function, with its frame still on the stack.
  void emit_questions(const BuiltInSite& site, const Label& asked) const override {
    if (settings_.asks_for_open_calls && site.exit->kind != Exit::Kind::indirect_jump)
      introduce_thread(site, function_, asked);
  }

  void emit(const BuiltInSite& site) const override {
    if (site.exit->is_fall && !is_probed_(*site.exit->target)) return;
    site.load_stack_pointer(rax);
    call_entry(site.code, site.exit->kind == Exit::Kind::ret ? Entry::leave : Entry::leave_by_jump);
  }

 private:
  Settings settings_;
  uint32_t function_;
  std::function<bool(FileAddress)> is_probed_;
};

class ReturnSiteWork final : public CallWork {
 public:
  void emit(const BuiltInSite& site) const override {
    site.load_stack_pointer(rax, -static_cast<int32_t>(sizeof(uint64_t)));
    site.code.move_constant(rdx, site.address.value);
    call_entry(site.code, Entry::come_back);
  }
};

class LandmarkWork final : public CallWork {
 public:
  LandmarkWork(Settings settings, Landmark landmark) : settings_(settings), landmark_(landmark) {}

  void emit_questions(const BuiltInSite& site, const Label& asked) const override {
    if (settings_.asks_for_open_calls) introduce_thread(site, 0, asked);
    if (landmark_ == Landmark::catches) return;
    site.load_stack_pointer(rax);
    call_routine(site.code, Routine::look_up_return_site);
    site.code.test(eax, eax);
    site.code.jz(asked);
  }

  void emit(const BuiltInSite& site) const override {
    if (landmark_ == Landmark::returns_twice) return;
    site.load_stack_pointer(rax);
    site.code.xor_(edx, edx);
    call_entry(site.code, landmark_ == Landmark::catches ? Entry::come_back : Entry::switch_away);
  }

 private:
  Settings settings_;
  Landmark landmark_;
};

}  // namespace

Work entry_work(Settings settings, uint32_t function) {
  return std::make_shared<EntryWork>(settings, function);
}

Work exit_work(Settings settings, uint32_t function, std::function<bool(FileAddress)> is_probed) {
  return std::make_shared<ExitWork>(settings, function, std::move(is_probed));
}

Work return_site_work() { return std::make_shared<ReturnSiteWork>(); }

Work landmark_work(Settings settings, Landmark landmark) {
  return std::make_shared<LandmarkWork>(settings, landmark);
}

}  // namespace weft::codegen::calls
