#include <cmath>
#include <filesystem>
#include <fstream>

#include "lang/fake_site.h"
#include "lang/random_expressions.h"

namespace weft::testing {
namespace {

using trace::integer_type;
using trace::pointer_to;
using trace::TypeKind;

const TypeRef kInt32 = integer_type(4, true);
const TypeRef kInt64 = integer_type(8, true);
const TypeRef kText = pointer_to(trace::char_type());

class Expressions : public FakeSite {
 protected:
  void expect_values(std::initializer_list<std::pair<const char*, const char*>> cases) {
    for (const auto& [expression, value] : cases) EXPECT_EQ(value_of(expression), value) << expression;
  }

  void expect_refusals(std::initializer_list<std::pair<std::string, const char*>> cases) {
    for (const auto& [expression, refusal] : cases)
      EXPECT_EQ(refusal_of("f { collect " + expression + " }"), refusal) << expression;
  }

  void add_sample() {
    scope = sample_scope();
    scope.types["struct sample"] = sample_type();
    reg(Register::rdi) = store(bytes_of(Sample{.l = -5, .i = 7, .array = {10, 20, 30, 40}}));
    reg(Register::rdx) = 0xdead'0000'0002;
  }
};

TEST_F(Expressions, DefineWhatCLeavesOpen) {
  add_sample();
  expect_values({{"1 << 33", "2"},
                 {"1 << (n + 31)", "2"},
                 {"1L << (n + 63)", "2"},
                 {"-8 >> -31", "-4"},
                 {"(-2147483647 - 1) / (n - 3)", "-2147483648"},
                 {"(-9223372036854775807 - 1) % (n - 3)", "0"},
                 {"(long)1e30", "-9223372036854775808"},
                 {"n / (n - 2)", "<division by zero>"},
                 {"n % 0", "<division by zero>"},
                 {"q->i * 0", "<unreadable>"},
                 {"p->i / m + q->i", "<division by zero>"},
                 {"p->i / n + q->i", "<unreadable>"},
                 {"q && q->i", "0"},
                 {"q ? q->i : -1", "-1"}});
}

TEST_F(Expressions, HaveDurationsAndNamedConstants) {
  expect_values({{"5ms", "5000000"},
                 {"1.5us + 2ns + 1s", "1000001502"},
                 {"true + true", "2"},
                 {"NULL == nullptr", "1"},
                 {"0b101", "5"},
                 {"1'000", "1000"},
                 {"\"a\" \"\\x62\\143\"", "\"abc\""}});
}

TEST_F(Expressions, FollowPointers) {
  add_sample();
  expect_values({{"*(p->array + n)", "30"},
                 {"n[p->array]", "30"},
                 {"&p->array[3] - p->array", "3"},
                 {"(char *)(p + 1) - (char *)p", "72"},
                 {"(*p).l", "-5"},
                 {"p + 1 > p", "1"},
                 {"p->array", "{ 10 20 30 40 }"},
                 {"((struct sample *)$arg0)->i", "7"},
                 {"((const sample *)$rdi)->i", "7"},
                 {"*(long *)$arg0", "-5"},
                 {"(long)&((struct sample *)0)->i", "24"},
                 {"sizeof(struct sample)", "72"},
                 {"sizeof p->array", "16"}});
}

TEST_F(Expressions, ANameInParenthesesIsATypeUnlessAVariableHidesIt) {
  scope.types["byte"] = integer_type(1, false);
  expect_values({{"2 * (byte) - 1", "510"}, {"sizeof(byte)", "1"}, {"(uint16_t)-1", "65535"}});
  add_global("byte", kInt32, 10);
  expect_values({{"2 * (byte) - 1", "19"}, {"sizeof(byte)", "4"}});
}

TEST_F(Expressions, ReadOnlyTheBytesOfABitField) {
  const TypeRef packed =
      struct_type("packed", 9, {{"odd", kInt32, 49, 23}, {"across", integer_type(8, false), 4, 64}});
  add_global("bits", packed, std::array<uint8_t, 9>{0x1f, 0, 0, 0, 0, 0, 0xfc, 0xff, 0xff});
  expect_values({{"bits.odd", "-2"}, {"bits.across == 0xffffc00000000001", "1"}});
}

TEST_F(Expressions, ReachMembersOfBasesAndAnonymousStructs) {
  const TypeRef root = struct_type("ns::Root", 4, {{"shared", kInt32, 0}});
  const TypeRef base = struct_type("Base", 8, {{"id", kInt32, 0}, {"inherited", kInt32, 32}});
  const TypeRef reference =
      shared({.kind = TypeKind::reference, .name = "int &", .size = 8, .pointee = [] { return kInt32; }});
  const TypeRef derived =
      struct_type("Derived", 40,
                  {{.name = "Base", .type = base, .bit_offset = 64, .is_base = true},
                   {.name = "ns::Root", .type = root, .is_base = true, .virtual_base_slot = 24},
                   {"id", kInt32, 128},
                   {"", struct_type("", 4, {{"inner", kInt32, 0}}), 160},
                   {"alias", reference, 192}});
  struct Object {
    uint64_t vtable;
    int base_id, inherited, id, inner;
    uint64_t alias;
    int shared, padding;
  };
  const uint64_t vtable = store(bytes_of(std::array<uint64_t, 4>{32})) + 24;
  reg(Register::rdi) = store(bytes_of(Object{vtable, 1, 2, 3, 4, store(bytes_of(5)), 6, 0}));
  scope.parameter_list = {in_register("this", pointer_to(derived), Register::rdi)};
  scope.types = {{"Base", base}, {"Derived", derived}};
  add_global("ns::Box<int>::limit", kInt32, 9);
  expect_values({{"this->id", "3"},
                 {"this->Base::id", "1"},
                 {"this->inherited", "2"},
                 {"this->inner", "4"},
                 {"this->alias + 1", "6"},
                 {"this->shared", "6"},
                 {"this->Root::shared", "6"},
                 {"((Base *)this)->id", "1"},
                 {"(Derived *)(Base *)this == this", "1"},
                 {"(Base *)(Derived *)$rsi", "0"},
                 {"ns::Box<int>::limit", "9"}});
}

TEST_F(Expressions, JoinStructsFromPieces) {
  const TypeRef type =
      struct_type("four", 16, {{"a", kInt32, 0}, {"b", kInt32, 32}, {"c", kInt32, 64}, {"d", kInt32, 96}});
  scope.local_list = {{"v",
                       type,
                       {{Piece::Kind::value, 64, register_term(Register::rax)},
                        {Piece::Kind::optimised_out, 32},
                        {Piece::Kind::literal, 32, nullptr, {4, 0, 0, 0}}}}};
  reg(Register::rax) = 0xffff'fffe'0000'0001;
  expect_values({{"v", "{ 1 -2 0 4 }"}, {"v.b", "-2"}, {"v.c", "<optimised out>"}, {"v.a + v.d", "5"}});
  EXPECT_EQ(compile("f { collect v }").new_schemas[0].fields[0].optimised_out,
            (std::vector<trace::BitRange>{{64, 32}}));
  expect_refusals({{"&v", "probe.no_address v"}});
}

TEST_F(Expressions, WideNumbersAreOnlyCollected) {
  add_global("big", integer_type(16, true), std::array{1, 2, 3, 4});
  expect_values({{"big", "{ 1 2 3 4 }"}});
  expect_refusals({{"big + 1", "probe.too_wide big"}});
}

TEST_F(Expressions, CompareAndCollectStrings) {
  add_global("s", kText, store_text("hello"));
  add_global("null", kText, uint64_t{0});
  add_global("full", trace::array_of(trace::char_type(), 2), std::array{'a', 'b'});
  reg(Register::rdi) = store(as_bytes("edge"));
  expect_values({{"s", "\"hello\""},
                 {"s == \"hello\"", "1"},
                 {"\"hell\" != s", "1"},
                 {"s == \"hello!\"", "0"},
                 {"str(s, 2)", "\"he\""},
                 {"str(s, 2) == \"he\"", "1"},
                 {"str(s, -1)", "\"\""},
                 {"s + 1", "\"ello\""},
                 {"full", "\"ab\""},
                 {"full == \"ab\"", "1"},
                 {"null", "<unreadable>"},
                 {"null == \"\"", "<unreadable>"},
                 {"str($arg0)", "\"edge\"..."},
                 {"str($arg0) == \"eager\"", "0"},
                 {"\"a\" == \"a\"", "1"},
                 {"*s ? \"a longer one\" : \"b\"", "\"a longer one\""},
                 {"$rsi ? s : str(s, 1)", "\"h\""}});
  add_global("exact", kText, store_text(std::string(256, 'x')));
  add_global("longer", kText, store_text(std::string(257, 'x')));
  EXPECT_EQ(value_of("exact"), '"' + std::string(256, 'x') + '"');
  EXPECT_EQ(value_of("longer"), '"' + std::string(256, 'x') + "\"...");
  expect_refusals({{"s < \"a\"", "probe.bad_string_comparison <"},
                   {"str(s) == s", "probe.bad_string_comparison =="},
                   {"$arg0 == \"a\"", "probe.not_a_string =="}});
}

TEST_F(Expressions, ReadStringObjects) {
  using Text = trace::Type::Text;
  const TypeRef gnu =
      shared({.kind = TypeKind::structure, .name = "string", .size = 16, .text = Text::pointer_then_length});
  const TypeRef llvm =
      shared({.kind = TypeKind::structure, .name = "string", .size = 24, .text = Text::libcxx_string});
  const uint64_t letters = store(as_bytes("abcdef"));
  add_global("view", gnu, std::array<uint64_t, 2>{letters, 3});
  add_global("far", llvm, std::array<uint64_t, 3>{49, 5, letters});
  add_global("near", llvm, std::array<char, 24>{4, 'h', 'i'});
  expect_values({{"view", "\"abc\""},
                 {"view == \"abc\"", "1"},
                 {"view == \"abcd\"", "0"},
                 {"str(view, 2)", "\"ab\""},
                 {"far", "\"abcde\""},
                 {"near", "\"hi\""},
                 {"near != \"hi\"", "0"}});
  const TypeRef holder =
      struct_type("holder", 32, {{"first", kText, 0}, {"second", gnu, 64}, {"third", kText, 192}});
  add_global("both", holder, std::array<uint64_t, 4>{store_text("one"), letters, 2, 0});
  EXPECT_TRUE(value_of("both").ends_with("} +0:\"one\" +8:\"ab\" +24:<unreadable>")) << value_of("both");
}

TEST_F(Expressions, ErrorsPointToTheCause) {
  add_sample();
  scope.local_list = {optimised_out("gone", kInt32)};
  expect_refusals({{"1 + nn", "probe.no_such_variable nn"},
                   {"p->arary", "probe.no_such_member arary"},
                   {"p.i", "probe.dot_on_pointer ."},
                   {"(*p)->i", "probe.arrow_on_object ->"},
                   {"n.i", "probe.not_a_struct i"},
                   {"*$arg0", "probe.not_a_pointer $arg0"},
                   {"*(void *)p", "probe.incomplete_type (void *)p"},
                   {"x % 2", "probe.bad_operands %"},
                   {"p + q", "probe.bad_operands +"},
                   {"-p", "probe.bad_operand -"},
                   {"*p + 1", "probe.not_a_number *p"},
                   {"(struct sampel *)p", "probe.no_such_type struct sampel"},
                   {"(double)p", "probe.bad_cast (double)"},
                   {"&p->small", "probe.no_address p->small"},
                   {"$args + 1", "probe.not_a_value $args"},
                   {"$arg9", "probe.no_such_argument $arg9"},
                   {"$errno", "probe.no_errno $errno"},
                   {"$tdi", "probe.variable_never_set $tdi"},
                   {"n + gone", "probe.optimised_out gone"},
                   {"sizeof gone", "accepted"}});
  for (const auto& [expression, hint] : {std::pair{"p->arary", "mean: array?"},
                                         {"gone", ": 41, 44."},
                                         {"goner", "mean: gone?"},
                                         {"p.i", "Write p->i."},
                                         {"(struct sampel *)p", "mean: struct sample?"}}) {
    const std::string message = message_for(std::string("f { collect ") + expression + " }");
    EXPECT_NE(message.find(hint), std::string::npos) << message;
  }
  scope.is_stripped = true;
  expect_refusals({{"other", "probe.needs_debug_information other"},
                   {"$locals", "probe.needs_debug_information $locals"},
                   {"*(const uint32_t *)$arg0", "accepted"}});
}

TEST_F(Expressions, SurviveLocationsThatExplode) {
  TermRef doubled = register_term(Register::rax);
  for (int level = 0; level < 100; level++) doubled = term(Term::Kind::add, 0, {doubled, doubled});
  scope.local_list = {computed("huge", kInt64, doubled),
                      computed("broken", kInt64, term(Term::Kind::load, 0))};
  expect_values({{"huge", "<unsupported>"}, {"broken", "<unsupported>"}});
}

#define WEFT_TEXT_OF(...) #__VA_ARGS__
#define WEFT_EXPANDED_TEXT_OF(...) WEFT_TEXT_OF(__VA_ARGS__)

// Reads the variables from its input, and prints the size and the bits of each expression.
std::string c_program(const Strings& expressions) {
  std::string text =
      "#include <stdint.h>\n#include <stdio.h>\n#include <string.h>\n"
      "struct sample {" WEFT_EXPANDED_TEXT_OF(WEFT_SAMPLE_MEMBERS) R"(} samples[2];
      uint64_t words[7];
      #define SHOW(e) { __typeof__(+(e)) v = (e); uint64_t bits = 0; memcpy(&bits, &v, sizeof v); \
                        printf("%zu %lu\n", sizeof v, v != v ? 1 : bits); }
      int main(void) {
        while (fread(samples, sizeof samples, 1, stdin) && fread(words, sizeof words, 1, stdin)) {
          struct sample *p = samples, *q = samples + 1;
          int n = words[0]; unsigned m = words[1]; long k = words[2]; short h = words[3];
          unsigned char b = words[4]; double x; float y;
          memcpy(&x, words + 5, sizeof x); memcpy(&y, words + 6, sizeof y);
      )";
  for (const std::string& expression : expressions) text += "SHOW(" + expression + ")\n";
  return text + "}}\n";
}

class AgainstC : public FakeSite {
 protected:
  AgainstC() { std::filesystem::create_directories(folder); }
  ~AgainstC() override { std::filesystem::remove_all(folder); }

  // Sets the machine's variables, and appends them to the C program's input.
  void draw_state(RandomExpressions& random, std::ostream& input) {
    for (const Register pointer : {Register::rdi, Register::rsi}) {
      const Sample sample = random.sample();
      reg(pointer) = store(bytes_of(sample));
      input << as_text(bytes_of(sample));
    }
    for (const Register name : {Register::rdx, Register::rcx, Register::rax, Register::r8, Register::rbx})
      input << as_text(bytes_of(reg(name) = random.bits()));
    machine.vectors[0][0] = std::bit_cast<uint64_t>(random.real());
    machine.vectors[1][0] = std::bit_cast<uint32_t>(static_cast<float>(random.real())) | uint64_t{0xdead}
                                                                                             << 32;
    input << as_text(bytes_of(machine.vectors[0][0])) << as_text(bytes_of(machine.vectors[1][0]));
  }

  // In the C program's words. The probe also counts if the expression is true, which must agree.
  std::string size_and_bits(const lang::CompiledProbe& compiled) {
    const ir::Effects effects = ir::interpret(compiled.sites[0].program, machine);
    const trace::Field& field = compiled.new_schemas.at(0).fields.at(0);
    uint64_t bits = 0;
    std::memcpy(&bits, &effects.events.at(0).at(field.slot.offset), field.slot.size);
    const double real = field.slot.size == 4 ? std::bit_cast<float>(static_cast<uint32_t>(bits))
                                             : std::bit_cast<double>(bits);
    const bool is_floating = field.type->kind == TypeKind::floating;
    EXPECT_EQ(effects.updates.at(0).value, (is_floating ? real != 0 : bits != 0) ? 5 : 9) << field.name;
    return std::to_string(field.slot.size) + " " + std::to_string(is_floating && std::isnan(real) ? 1 : bits);
  }

  std::filesystem::path folder =
      std::filesystem::temp_directory_path() / ("weft-lang-" + std::to_string(getpid()));
};

TEST_F(AgainstC, RandomExpressionsGiveWhatTheCompilerComputes) {
  constexpr size_t kExpressions = 1000;
  constexpr size_t kStates = 8;
  scope = sample_scope();
  RandomExpressions random(20240607, true);
  Strings expressions;
  std::vector<lang::CompiledProbe> probes;
  while (expressions.size() < kExpressions) {
    const std::string expression = random.any(1 + static_cast<int>(random.below(4)));
    if (expression.size() > 2000) continue;
    expressions.push_back(expression);
    probes.push_back(compile(std::string("f { collect +(")
                                 .append(expression)
                                 .append("); sum (")
                                 .append(expression)
                                 .append(") ? 5 : 9 }")));
  }
  Strings ours;
  std::ofstream input(folder / "input");
  for (size_t state = 0; state < kStates; state++) {
    draw_state(random, input);
    for (const lang::CompiledProbe& probe : probes) ours.push_back(size_and_bits(probe));
  }
  input.close();
  std::ofstream(folder / "main.c") << c_program(expressions);
  const std::string command = "cd '" + folder.string() +
                              "' && " WEFT_C_COMPILER
                              " -w -fwrapv -frounding-math main.c && ./a.out <input >output";
  ASSERT_EQ(std::system(command.c_str()), 0);
  std::ifstream output(folder / "output");
  for (size_t index = 0; index < ours.size(); index++) {
    std::string theirs;
    std::getline(output, theirs);
    ASSERT_EQ(ours[index], theirs) << expressions[index % kExpressions];
  }
}

}  // namespace
}  // namespace weft::testing
