// Locations, evaluated in this very process: a library is loaded, and stopped at a breakpoint.
#include <dlfcn.h>
#include <link.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <bit>
#include <csignal>
#include <map>
#include <thread>

#include "symbols/usdt_arguments.h"
#include "workshop.h"

namespace weft::symbols {
namespace {

using Kind = Term::Kind;
using Words = std::vector<int64_t>;

struct ThreadState {
  std::array<uint64_t, 16> general{};
  std::array<uint64_t, 16> vector{};
};

uint64_t read_word(uint64_t address, size_t size) {
  uint64_t word = 0;
  std::memcpy(&word, reinterpret_cast<const void*>(address), size);
  return word;
}

// Only the kinds that these programs need; the probe language's tests cover the others.
uint64_t compute(const Term& term, const ThreadState& state) {
  const auto operand = [&](size_t index) { return compute(*term.operands.at(index), state); };
  const auto as_signed = [&](size_t index) { return static_cast<int64_t>(operand(index)); };
  const auto as_double = [&](size_t index) { return std::bit_cast<double>(operand(index)); };
  const unsigned unused_bits = 64U - term.width * 8U;
  // clang-format off
  switch (term.kind) {
    case Kind::constant: return term.value;
    case Kind::reg: return state.general.at(term.value);
    case Kind::vector_low: return state.vector.at(term.value);
    case Kind::thread_pointer: return reinterpret_cast<uint64_t>(__builtin_thread_pointer());
    case Kind::load: return read_word(operand(0), term.width);
    case Kind::sign_extend: return static_cast<uint64_t>(static_cast<int64_t>(operand(0) << unused_bits) >> unused_bits);
    case Kind::zero_extend: return operand(0) << unused_bits >> unused_bits;
    case Kind::select: return operand(operand(0) != 0 ? 1 : 2);
    case Kind::add: return operand(0) + operand(1);
    case Kind::subtract: return operand(0) - operand(1);
    case Kind::multiply: return operand(0) * operand(1);
    case Kind::bit_and: return operand(0) & operand(1);
    case Kind::shift_left: return operand(0) << operand(1);
    case Kind::shift_right_signed: return static_cast<uint64_t>(as_signed(0) >> operand(1));
    case Kind::shift_right_unsigned: return operand(0) >> operand(1);
    case Kind::less: return as_signed(0) < as_signed(1);
    case Kind::less_or_equal: return as_signed(0) <= as_signed(1);
    case Kind::float_multiply: return std::bit_cast<uint64_t>(as_double(0) * as_double(1));
    default: ADD_FAILURE() << "term of kind " << static_cast<int>(term.kind); return 0;
  }
  // clang-format on
}

// The value in 64-bit words; a smaller integer is extended.
Words words_of(const Variable& variable, const ThreadState& state = {}) {
  Bytes bytes;
  for (const Piece& piece : variable.pieces) {
    if (piece.kind == Piece::Kind::literal) append(bytes, piece.bytes);
    if (piece.term == nullptr) continue;
    const uint64_t word = compute(*piece.term, state);
    const auto* start =
        piece.kind == Piece::Kind::memory ? reinterpret_cast<const uint8_t*>(word) : bytes_of(word).data();
    append(bytes, {start, piece.bit_size / 8});
  }
  if (bytes.size() != variable.type->size) return {};
  bytes.resize(round_up(bytes.size(), 8), variable.type->is_signed && bytes.back() >= 0x80 ? 0xff : 0);
  Words words(bytes.size() / 8);
  std::memcpy(words.data(), bytes.data(), bytes.size());
  return words;
}

int64_t bits(double value) { return std::bit_cast<int64_t>(value); }
int64_t bits(float value) { return std::bit_cast<int32_t>(value); }

class LoadedLibrary {
 public:
  explicit LoadedLibrary(const std::string& compiler) {
    shop_.build(compiler + " -std=c++20 -g -shared -fPIC", "values.cpp");
    handle_ = dlopen(shop_.path().c_str(), RTLD_NOW);
    const link_map* map = nullptr;
    dlinfo(handle_, RTLD_DI_LINKMAP, &map);
    image_ = {shop_.open(), {map->l_addr}};
  }
  ~LoadedLibrary() { dlclose(handle_); }

  [[nodiscard]] const Module& module() const { return *image_.module; }
  [[nodiscard]] std::unique_ptr<Scope> scope(const CodeSite& site) const {
    return scope_at(image_, site, {&image_, 1});
  }
  void call(const char* function) const { reinterpret_cast<void (*)()>(dlsym(handle_, function))(); }

  // The values when `call_all` first reaches the site.
  [[nodiscard]] std::vector<Words> values_at(const CodeSite& site,
                                             const std::vector<std::string>& names) const {
    stop = {.code = reinterpret_cast<uint8_t*>(image_.bias.to_runtime(site.address).value)};
    for (const std::string& name : names) stop.variables.push_back(scope(site)->find_variable(name).value());
    mprotect(stop.code - reinterpret_cast<uintptr_t>(stop.code) % kPageSize, kPageSize,
             PROT_READ | PROT_WRITE | PROT_EXEC);
    stop.original = std::exchange(*stop.code, uint8_t{0xcc});
    struct sigaction action {};
    action.sa_sigaction = on_trap;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGTRAP, &action, nullptr);
    call("call_all");
    return stop.values;
  }

 private:
  struct Stop {
    uint8_t* code;
    uint8_t original;
    std::vector<Variable> variables;
    std::vector<Words> values;
  };

  static void on_trap(int /*signal*/, siginfo_t* /*information*/, void* context) {
    mcontext_t& machine = static_cast<ucontext_t*>(context)->uc_mcontext;
    constexpr std::array kOrder = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                   REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    ThreadState state;
    for (size_t index = 0; index < kOrder.size(); index++) {
      state.general[index] = static_cast<uint64_t>(machine.gregs[kOrder[index]]);
      std::memcpy(&state.vector[index], &machine.fpregs->_xmm[index], 8);
    }
    for (const Variable& variable : stop.variables) stop.values.push_back(words_of(variable, state));
    *stop.code = stop.original;
    machine.gregs[REG_RIP]--;
  }

  static inline Stop stop;
  Workshop shop_;
  void* handle_ = nullptr;
  Image image_;
};

class EachOptimisation : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(Values, EachOptimisation,
                         testing::Values("g++ -O0", "g++ -O2", "g++ -O2 -gsplit-dwarf", CLANG_FOR_CPP " -O0",
                                         CLANG_FOR_CPP " -O2"));

TEST_P(EachOptimisation, ParametersAreRightAtTheFirstInstruction) {
  const LoadedLibrary library(GetParam());
  const auto at_entry = [&](const char* function, const std::vector<std::string>& names) {
    return library.values_at(library.module().find_functions(function).at(0), names);
  };
  EXPECT_EQ(at_entry("scalars", {"a", "b", "c", "d", "e", "f", "g", "h", "i", "j"}),
            (std::vector<Words>{{1}, {-2}, {bits(3.5)}, {-4}, {5}, {bits(6.5F)}, {7}, {8}, {9}, {-10}}));
  EXPECT_EQ(at_entry("aggregates", {"mixed", "large", "owner", "last"}),
            (std::vector<Words>{{bits(1.5F) + (11L << 32), bits(2.5)}, {12, 13, 14}, {15}, {16}}));
  EXPECT_EQ(at_entry("Account::deposit", {"inherited", "balance", "amount", "small", "exported"}),
            (std::vector<Words>{{21}, {22}, {23}, {-3}, {31}}));
}

TEST(Values, ComputesWhatTheCodeDoesNot) {
  const LoadedLibrary library("g++ -O2");
  const CodeSite site =
      statement_sites(library.module(), "values.cpp", marked_line("values.cpp", "derived")).at(0);
  EXPECT_EQ(library.values_at(site, {"product", "smaller", "half", "parts"}),
            (std::vector<Words>{{22}, {21}, {bits(2.5)}, {bits(1.5F) + (7L << 32), bits(5.0)}}));
}

class EachModel : public testing::TestWithParam<const char*> {};
INSTANTIATE_TEST_SUITE_P(Values, EachModel,
                         testing::Values("g++ -O2", "g++ -O2 -ftls-model=initial-exec",
                                         "g++ -O2 -mtls-dialect=gnu2", "g++ -O2 -gsplit-dwarf",
                                         CLANG_FOR_CPP " -O2"));

TEST_P(EachModel, FindsALibrarysThreadLocals) {
  const LoadedLibrary library(GetParam());
  const auto scope = library.scope(library.module().find_functions("derived").at(0));
  library.call("touch_thread_locals");
  std::thread([&] {
    library.call("touch_thread_locals");
    library.call("touch_thread_locals");
    EXPECT_EQ(words_of(*scope->find_variable("per_thread")), Words{43});
  }).join();
  EXPECT_EQ(words_of(*scope->find_variable("per_thread")), Words{42});
  EXPECT_EQ(words_of(*scope->find_variable("second_per_thread")), Words{43});
}

TEST(Values, AnUntouchedThreadLocalHasItsInitialValue) {
  const LoadedLibrary library("g++ -O2");
  const Variable variable =
      *library.scope(library.module().find_functions("derived").at(0))->find_variable("per_thread");
  EXPECT_EQ(words_of(variable), Words{41});
  std::thread([&] { EXPECT_EQ(words_of(variable), Words{41}); }).join();
}

TEST(Values, FindsErrnoAndCopiedGlobalsOfLibc) {
  const link_map* map = nullptr;
  dlinfo(dlopen("libc.so.6", RTLD_NOW | RTLD_NOLOAD), RTLD_DI_LINKMAP, &map);
  const Image libc{Workshop().open(map->l_name), {map->l_addr}};
  const auto scope = scope_at(libc, *libc.module->site_at(*libc.module->find_symbol("puts")), {&libc, 1});
  EXPECT_EQ(compute(*scope->errno_variable()->pieces.at(0).term, {}), reinterpret_cast<uint64_t>(&errno));
  EXPECT_EQ(compute(*scope->find_variable("optind")->pieces.at(0).term, {}),
            reinterpret_cast<uint64_t>(&optind));
}

TEST(Values, FindsErrnoInStaticPrograms) {
  const Workshop shop;
  std::ofstream(shop.path("main.c"))
      << "#include <errno.h>\n#include <stdio.h>\n"
         "int main() { printf(\"%lx\", (char*)&errno - (char*)__builtin_thread_pointer()); }";
  for (const std::string compiler : {"gcc", "musl-gcc"}) {
    const auto expected = shop.addresses(compiler + " -static main.c -o program && ./program");
    const uint64_t address = compute(*scope_of(shop.open(), "main")->errno_variable()->pieces.at(0).term, {});
    EXPECT_EQ(std::set{address - reinterpret_cast<uint64_t>(__builtin_thread_pointer())}, expected)
        << compiler;
  }
}

TEST(Values, ReadsUsdtArguments) {
  const std::array<int32_t, 4> table = {10, -11, 12, 13};
  const auto start = reinterpret_cast<uint64_t>(table.data());
  const ThreadState state{.general = {0x1ff80, 2, 0, start, 0, start + 8, 0, 0, 0, 9}, .vector = {0, 77}};
  const auto address_of = [&](std::string_view name) {
    return name == "table" ? terms::constant(start) : nullptr;
  };
  std::vector<Words> values;
  for (const Variable& argument : parse_usdt_arguments(
           "-1@%al 1@%ah 2@%ax -4@%r9d 8@$-5 -4@-4(%rbp) 4@4(%rbx,%rcx,4) 4@8+table(%rip) 4@table(,%rcx,2) "
           "8f@%xmm1 %rcx 4@absent(%rip) 8@%st(0)",
           address_of)) {
    values.push_back(words_of(argument, state));
  }
  EXPECT_EQ(values,
            (std::vector<Words>{
                {-128}, {255}, {0xff80}, {9}, {-5}, {-11}, {13}, {12}, {0xfffffff5}, {77}, {2}, {}, {}}));
}

TEST(Values, ReadsUsdtArgumentsInIntelSyntax) {
  const std::array<int32_t, 4> table = {10, -11, 12, 13};
  const auto start = reinterpret_cast<uint64_t>(table.data());
  const ThreadState state{.general = {0x1ff80, 2, 0, start, 0, start + 8}};
  const auto value_of = [&](std::string_view name) {
    return name == "table" ? terms::constant(start) : nullptr;
  };
  std::vector<Words> values;
  for (const Variable& argument : parse_usdt_arguments(
           "-1@al 8@-5 -4@DWORD PTR -4[rbp] -4@[rbp - 8] 4@[rbx + 4*rcx + 4] 4@DWORD PTR table[rip+8] "
           "4@[rip + offset table+12] 8@OFFSET FLAT:table 4@DWORD PTR [rip+8] 2f@ax",
           value_of)) {
    values.push_back(words_of(argument, state));
  }
  EXPECT_EQ(values, (std::vector<Words>{
                        {-128}, {-5}, {-11}, {10}, {13}, {12}, {13}, {static_cast<int64_t>(start)}, {}, {}}));
}

}  // namespace
}  // namespace weft::symbols
