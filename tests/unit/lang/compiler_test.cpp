#include "lang/fake_site.h"
#include "lang/ir_printer.h"

namespace weft::testing {
namespace {

using trace::integer_type;
using Kind = symbols::CodeSite::Kind;

const TypeRef kInt = integer_type(4, true);
const TypeRef kLong = integer_type(8, true);

struct Order {
  long id;
  int qty;
  int price;
};

class Compiling : public FakeSite {
 protected:
  Compiling() {
    const TypeRef order =
        struct_type("struct order", 16, {{"id", kLong, 0}, {"qty", kInt, 64}, {"price", kInt, 96}});
    scope.parameter_list = {in_register("o", trace::pointer_to(order), Register::rdi),
                            in_register("i", kInt, Register::rsi)};
    scope.result = in_register("", kInt, Register::rax);
    reg(Register::rdi) = store(bytes_of(Order{7, 3, 100}));
    reg(Register::rsi) = 5;
    reg(Register::rsp) = store(bytes_of(uint64_t{4242}));
    machine.builtins[ir::Builtin::has_result] = 1;
  }

  std::string ir_of(const std::string& text) { return "\n" + ir::to_text(compile(text).sites[0].program); }
  void enter(const lang::CompiledProbe& compiled) {
    ir::interpret(compiled.sites[0].on_entry.value(), machine);
  }
};

TEST_F(Compiling, AConditionIsLoadsAndBranches) {
  EXPECT_EQ(ir_of("f if o->qty * o->price + i < 0 || (o->id % 7 == 9 && o->qty > 2) { count }"), R"(
t0 = load.4 signed rdi offset=8 -> L0
t1 = load.4 signed rdi offset=12 -> L0
t2 = multiply t0 t1
t3 = add t2 rsi
t4 = sign_extend.4 t3
branch less_signed t4 0 -> L1
t5 = load rdi -> L0
t6 = remainder_signed t5 7
branch not equal t6 9 -> L2
t7 = load.4 signed rdi offset=8 -> L0
branch less_or_equal_signed t7 2 -> L2
L1:
aggregate index=1
jump -> L2
L0:
count_fault
L2:
)");
  EXPECT_EQ(ir_of("f if 2 > 1 { count }"), "\naggregate index=1\n");
  EXPECT_EQ(ir_of("f if sizeof *o != 16 { collect o->id }"), "\n");
}

TEST_F(Compiling, TwoValuesMakeA32ByteRecordWithoutAJump) {
  EXPECT_EQ(ir_of("f { collect o->id, i }"), R"(
begin_event index=1 -> L0
put.1 2 offset=14
t0 = load rdi -> L1
put t0 offset=16
put.1 0 offset=14
L1:
put.4 rsi offset=24
end_event
L0:
)");
  EXPECT_EQ(run("f { collect o->id, i }").events.at(0).size(), 32);
}

TEST_F(Compiling, OnlyCollectingMakesAnEvent) {
  EXPECT_EQ(event_of(compile("f { collect i; count; collect (o ->\n qty) }")),
            (Strings{"i=5", "(o -> qty)=3"}));
  EXPECT_EQ(event_of(compile("f {}")), (Strings{"o=65536", "i=5"}));
  const ir::Effects effects = run("f { count; set $a = 1; stop }");
  EXPECT_TRUE(effects.events.empty());
  EXPECT_TRUE(effects.stopped);
  machine.ring_is_full = true;
  EXPECT_EQ(run("f { collect i; count }").lost, 1);
  EXPECT_EQ(run("f { collect i; count }").updates.size(), 1);
}

TEST_F(Compiling, ActionsRunInOrder) {
  EXPECT_EQ(event_of(compile("f { collect $a; set $a = $a + i; set $b = -2.5; collect $a + 0, $b }")),
            (Strings{"$a=0", "$a + 0=5", "$b=-2.500000"}));
  EXPECT_EQ(machine.variables.at(3), 5);
  EXPECT_EQ(refusal_of("f { set $a = 1; set $b = 1; set $c = 1 }"), "probe.too_many_variables $c");
}

TEST_F(Compiling, ASumWithItsOwnVariableIsOneAddition) {
  for (const std::string sum : {"$a = $a + i", "$a = i - (2 - $a) + 2", "$a += i", "$a -= -i"}) {
    const std::string text = ir_of("f { set " + sum + " }");
    EXPECT_NE(text.find("add_to_variable"), std::string::npos) << text;
    EXPECT_EQ(text.find("et_variable"), std::string::npos) << text;
    machine.variables[3] = 100;
    run("f { set " + sum + " }");
    EXPECT_EQ(machine.variables[3], 105) << sum;
  }
}

TEST_F(Compiling, OtherUpdatesOfAVariableAreExchanges) {
  const std::pair<std::string, uint64_t> updates[] = {
      {"$a = i - $a", -95}, {"$a += $a", 200}, {"$a = (long)($a - 0.5)", 99}, {"$a = (char)($a + 100)", -56}};
  for (const auto& [update, result] : updates) {
    EXPECT_NE(ir_of("f { set " + update + " }").find("exchange_variable"), std::string::npos) << update;
    machine.variables[3] = 100;
    EXPECT_EQ(run("f { set " + update + " }").faults, 0);
    EXPECT_EQ(machine.variables[3], result) << update;
  }
  EXPECT_EQ(refusal_of("f { set $a += o }"), "probe.bad_operands o");
}

TEST_F(Compiling, ACallerIsTheFunctionWithTheLastByteOfTheCall) {
  for (const uint64_t begin : {100U, 200U, 300U})
    scope.functions["g"].push_back({RuntimeAddress(begin), RuntimeAddress(begin + 10)});
  const lang::CompiledProbe compiled = compile("f if $caller == g { count }");
  for (uint64_t address = 90; address < 320; address++) {
    reg(Register::rsp) = store(bytes_of(address));
    const bool is_inside = address > 100 && (address - 1) % 100 < 10;
    EXPECT_EQ(ir::interpret(compiled.sites[0].program, machine).updates.size(), is_inside ? 1 : 0) << address;
  }
}

TEST_F(Compiling, WhatCannotBeReadIsAFaultUnlessItIsCollected) {
  reg(Register::rdi) = 0;
  EXPECT_EQ(run("f if !o->id").faults, 1);
  EXPECT_TRUE(run("f if !o->id").events.empty());
  EXPECT_EQ(run("f { collect o->id; count by o->id }").faults, 0);
  const ir::Effects effects = run("f { sum o->id; set $a = o->id; max i }");
  EXPECT_EQ(effects.faults, 2);
  ASSERT_EQ(effects.updates.size(), 1);
  EXPECT_EQ(effects.updates[0].value, 5);
}

TEST_F(Compiling, AggregatesKeepTheirKindOfNumber) {
  const std::string text = "f { sum -i; min 1.5f; hist 1e30; max (size_t)i }";
  std::vector<trace::NumberKind> kinds;
  for (const trace::Aggregation& aggregation : compile(text).new_aggregations)
    kinds.push_back(aggregation.number);
  using enum trace::NumberKind;
  EXPECT_EQ(kinds, (std::vector{signed_integer, floating, floating, unsigned_integer}));
  std::vector<uint64_t> values;
  for (const ir::AggregateUpdate& update : run(text).updates) values.push_back(update.value);
  EXPECT_EQ(values,
            (std::vector<uint64_t>{-5UL, std::bit_cast<uint64_t>(1.5), std::bit_cast<uint64_t>(1e30), 5}));
}

TEST_F(Compiling, EqualKeysHaveEqualBytes) {
  const auto key = [&](const std::string& expression, uint64_t bits) {
    reg(Register::rsi) = bits;
    return run("f { count by " + expression + " }").updates.at(0).key;
  };
  scope.local_list = {in_register("real", trace::floating_type(8), Register::rsi)};
  EXPECT_EQ(key("i", 5), key("i", 0xffff'0000'0005));
  EXPECT_NE(key("i", 5), key("i", 6));
  EXPECT_EQ(key("real", 0), key("real", std::bit_cast<uint64_t>(-0.0)));
  EXPECT_EQ(key("real", UINT64_MAX), key("real", INT64_MAX - 1));
  EXPECT_EQ(key("str($rsi)", store_text("a")), key("str($rsi)", store(as_bytes({"a\0b", 3}))));
  scope.global_list.push_back(
      in_memory("u",
                std::make_shared<trace::Type>(
                    trace::Type{.kind = trace::TypeKind::union_type, .name = "union u", .size = 8}),
                store(bytes_of(0L))));
  EXPECT_EQ(refusal_of("f { count by u }"), "probe.bad_key u");
}

TEST_F(Compiling, BuiltinsDescribeTheThread) {
  machine.builtins = {{ir::Builtin::pid, 10}, {ir::Builtin::tid, 11}, {ir::Builtin::cpu, 1}};
  machine.callers = {4242};
  machine.thread_pointer = store(bytes_of(22));
  scope.global_list = {{"errno", kInt, {{Piece::Kind::memory, 32, term(Term::Kind::thread_pointer, 0)}}}};
  const lang::CompiledProbe compiled =
      compile("f { collect $pid, $tid, $cpu, $errno, $rip, $caller, $stack }");
  EXPECT_EQ(event_of(compiled), (Strings{"$pid=10", "$tid=11", "$cpu=1", "$errno=22", "$rip=4198400",
                                         "$caller=4242", "$stack={ 4198400 0 4242 0 }"}));
  EXPECT_EQ(event_of(compile("f { collect $regs }")).at(6), "$rsi=5");
}

TEST_F(Compiling, ReturnProbesRecallTheEntry) {
  site.kind = Kind::function_entry;
  const uint64_t counter = add_global("counter", kInt, 1);
  const lang::CompiledProbe compiled = compile(
      "f:return { collect i@entry, $arg1, o@entry->qty, o->qty@entry, counter, counter@entry, $retval, "
      "$duration }");
  EXPECT_EQ(event_of(compiled).at(0), "i@entry=<entry not seen>");
  enter(compiled);
  memory[reg(Register::rdi) + offsetof(Order, qty)] = 4;
  memory[counter] = 2;
  reg(Register::rdi) = reg(Register::rsi) = 0;
  reg(Register::rax) = 9;
  machine.time_ns = 800;
  EXPECT_EQ(event_of(compiled), (Strings{"i@entry=5", "$arg1=5", "o@entry->qty=4", "o->qty@entry=3",
                                         "counter=2", "counter@entry=1", "$retval=9", "$duration=800"}));
  EXPECT_TRUE(compiled.new_schemas[0].fields.back().is_duration);
  machine.builtins[ir::Builtin::has_result] = 0;
  EXPECT_EQ(event_of(compiled).at(6), "$retval=<tail call>");
  EXPECT_EQ(event_of(compiled).at(7), "$duration=<tail call>");
}

TEST_F(Compiling, ReturnProbesKeepOnlyWhatTheyNeed) {
  site.kind = Kind::function_entry;
  EXPECT_FALSE(compile("f:return { collect $retval, $caller }").sites[0].on_entry);
  EXPECT_EQ(compile("f:return if i@entry { sum i@entry }").sites[0].on_entry->instructions.size(), 2);
  EXPECT_EQ(refusal_of("f:return if i"), "probe.needs_entry i");
  scope.local_list = {computed("total", kInt, term(Term::Kind::constant, 0)),
                      in_memory("calls", kInt, 0x5000)};
  EXPECT_EQ(refusal_of("f:return if total"), "probe.needs_entry total");
  EXPECT_EQ(refusal_of("f:return if calls"), "accepted");
  const lang::CompiledProbe plain = compile("f:return");
  enter(plain);
  EXPECT_EQ(event_of(plain), (Strings{"o=65536", "i=5", "$retval=0"}));
  scope.result.reset();
  EXPECT_EQ(compile("f:return").new_schemas[0].fields.size(), 2);
  EXPECT_EQ(refusal_of("f:return if $retval"), "probe.no_result $retval");
  add_global("wide", trace::array_of(kLong, 17), std::array<long, 17>{});
  const lang::CompiledProbe too_much = compile("f:return { collect wide@entry }");
  enter(too_much);
  EXPECT_EQ(event_of(too_much), Strings{"wide@entry=<unsupported>"});
}

TEST_F(Compiling, LinesRecallTheEntryWhereTheyCan) {
  const FakeScope at_entry = scope;
  scope.parameter_list[1] =
      computed("i", kInt, term(Term::Kind::at_entry, 0, {register_term(Register::rsi)}));
  EXPECT_EQ(refusal_of("a.c:3 if o@entry"), "probe.no_entry_value o");
  const lang::CompiledProbe compiled = compile("a.c:3 { collect i, i@entry, $arg1@entry, $arg1 }");
  enter(compiled);
  reg(Register::rsi) = 6;
  EXPECT_EQ(event_of(compiled), (Strings{"i=5", "i@entry=5", "$arg1@entry=5", "$arg1=6"}));
  entry_scope = &at_entry;
  EXPECT_EQ(refusal_of("a.c:3 if o@entry"), "accepted");
  site.kind = Kind::function_entry;
  EXPECT_FALSE(compile("f { collect i, o@entry }").sites[0].on_entry);
}

TEST_F(Compiling, LargeValuesAreCutToFit) {
  const TypeRef large = trace::array_of(kInt, 1000);
  const uint64_t address = add_global("table", large, std::array<int, 1000>{});
  EXPECT_EQ(compile("f { collect table }").new_schemas[0].fields[0].slot.size, 1024);
  EXPECT_TRUE(value_of("table").ends_with("}..."));
  const TypeRef text = trace::pointer_to(trace::char_type());
  for (int number = 0; number < 30; number++) {
    scope.local_list.push_back(in_memory("t" + std::to_string(number), large, address));
    scope.local_list.push_back(in_register("s" + std::to_string(number), text, Register::rbx));
  }
  reg(Register::rbx) = store_text(std::string(300, 'x'));
  EXPECT_EQ(event_of(compile("f { collect $locals }")).size(), 60);
  EXPECT_LE(run("f { collect $locals }").events.at(0).size(), kMaxRecordSize);
  for (int number = 0; number < 100; number++)
    scope.local_list.push_back(in_memory("u" + std::to_string(number), large, address));
  EXPECT_EQ(refusal_of("f { collect $locals }"), "probe.record_too_large collect");
}

TEST_F(Compiling, ANameNeedsToExistAtOneSiteOnly) {
  const FakeScope empty;
  FakeScope without_value;
  without_value.parameter_list = {optimised_out("i", kInt)};
  const lang::SiteContext places[] = {{&empty, &site}, {&without_value, &site}, {&scope, &site}};
  lang::Compiler compiler = *compiler_for("f { collect i }");
  EXPECT_EQ(compiler.compile(1, std::span(places).first(1)).error().name, "probe.no_such_variable");
  EXPECT_EQ(compiler.compile(1, std::span(places).first(2)).error().name, "probe.optimised_out");
  const lang::CompiledProbe compiled = *compiler.compile(1, places);
  EXPECT_EQ(event_of(compiled, 0), Strings{"i=<not in scope>"});
  EXPECT_EQ(event_of(compiled, 1), Strings{"i=<optimised out>"});
  EXPECT_EQ(event_of(compiled, 2), Strings{"i=5"});
  EXPECT_EQ(compiled.new_schemas[0].id, 1);
  EXPECT_TRUE(compiler.compile(1, std::span(places).first(1))->new_schemas.empty());
  EXPECT_EQ(empty.suggestion_count, 1);
}

TEST_F(Compiling, SitesShareSchemas) {
  const symbols::CodeSite other{.function = "g"};
  const lang::SiteContext places[] = {{&scope, &site}, {&scope, &other}, {&scope, &site}};
  const lang::CompiledProbe compiled = *compiler_for("* { collect *o; count by i }")->compile(1, places);
  Strings functions;
  for (const trace::Schema& schema : compiled.new_schemas) functions.push_back(schema.function);
  EXPECT_EQ(functions, (Strings{"f", "", "g"}));
  EXPECT_EQ(compiled.new_aggregations.size(), 1);
}

TEST_F(Compiling, AProbeWithoutNamesNeedsNoScope) {
  const lang::SiteContext place{nullptr, &site};
  EXPECT_TRUE(compiler_for("f if (int)$rdi > 1 { count by $tid; collect $rsp }")->compile(1, {&place, 1}));
  EXPECT_TRUE(compiler_for("f:return { hist $duration by $tid }")->compile(1, {&place, 1}));
}

}  // namespace
}  // namespace weft::testing
