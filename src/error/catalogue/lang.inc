{"0b157d49-9b6b-45f4-8606-e4288e723c28", "probe.control_character",
 "the probe holds the control character {code}.\nRemove it.\nSee {path}, line {line}."},
{"ce17e141-2e45-4bf1-94bd-56f4199994f3", "probe.curly_quote",
 "the probe holds a curly quote ({code}), as word processors write them.\n"
 "Type a straight \" or ' instead.\nSee {path}, line {line}."},
{"d36e4e79-5b64-4892-bb11-968111c6e454", "probe.odd_space",
 "the probe holds a non-breaking or invisible space ({code}).\nType a plain space instead.\n"
 "See {path}, line {line}."},
{"d37a4075-4d4d-4c4f-9293-e1fa0c4a9675", "probe.odd_dash",
 "the probe holds a typographic dash ({code}).\nType a plain - instead.\nSee {path}, line {line}."},
{"6f0ecda1-cde8-491c-8175-5409bd939394", "probe.stray_character",
 "`{at}` has no meaning in a probe.\nRemove it, or put it inside a string.\nSee {path}, line {line}."},
{"77e58398-eac2-41d1-936b-eabd79615bc8", "probe.unclosed_quote",
 "this quote is not closed on its line.\nAdd the closing quote.\nSee {path}, line {line}."},
{"1d368e89-1238-4356-8eb5-2bfd4784e412", "probe.unclosed_bracket",
 "this bracket in the location is not closed.\nClose it, or put the name in double quotes.\n"
 "See {path}, line {line}."},
{"cd188dd9-aee7-43cd-9cdd-8489c0a24337", "probe.bad_escape",
 "{at} holds an escape that C does not have, or one above 255.\nWrite a backslash as \\\\.\n"
 "See {path}, line {line}."},
{"fffcfc4f-e033-4648-8d80-fc5e50ac6d93", "probe.bad_character_literal",
 "{at} is not one byte.\nPut a string in double quotes.\nSee {path}, line {line}."},
{"0e1c014e-c326-4ff9-8c21-a61adb1848a5", "probe.bad_number",
 "`{at}` is not a number.\n"
 "Write it as in C (10, 0x1f, 017, 1.5f, 10UL), or as a duration in ns, us, ms or s.\n"
 "See {path}, line {line}."},
{"426fc211-eb27-4234-8751-35f8490c8d8b", "probe.number_out_of_range",
 "`{at}` does not fit in its type.\nIntegers and durations have at most 64 bits.\nSee {path}, line {line}."},
{"fb975a0d-360a-4515-8244-d37276dd2156", "probe.syntax",
 "syntax error at `{at}`.\nWhat may come here: {expected}.\nSee {path}, line {line}."},
{"74af476c-68fa-4520-84ee-d8d31b496a94", "probe.ends_early",
 "the probe ends too early.\nWhat may come next: {expected}.\nSee {path}, line {line}."},
{"673510f8-1696-4b65-9ce8-c74812d3ac13", "probe.side_effect",
 "`{at}` would change a value, which an expression may not.\n"
 "Compare with ==, or keep a value with `set $NAME = EXPR`.\nSee {path}, line {line}."},
{"13aa5416-511a-4e81-b063-c41720e08a32", "probe.expected_value",
 "a value is missing here.\nWrite a variable, a $name or a literal.\nSee {path}, line {line}."},
{"9be24468-ee1e-4d07-ba69-026973c3bef0", "probe.expected_member",
 "a member's name is missing here.\nWrite one after `.` or `->`.\nSee {path}, line {line}."},
{"b886d915-b2dc-4410-8a30-7b1271bfccc8", "probe.call",
 "a probe cannot call `{at}`.\nThe only functions are str(p) and str(p, n); compare strings with ==.\n"
 "See {path}, line {line}."},
{"01b881cc-a96f-48ed-97fd-c108dd9fe4e6", "probe.chain_too_long",
 "the expression chains more than {limit} operators.\nSplit it over several probes.\n"
 "See {path}, line {line}."},
{"49e9f00b-f57f-4d65-9380-b6c4ca521fea", "probe.nested_too_deeply",
 "the expression is nested more than {limit} deep.\nSimplify it.\nSee {path}, line {line}."},
{"39766da4-df02-40cf-a3e0-1564526c921d", "probe.text_after_end",
 "`{at}` follows the probe's closing brace.\nGive each probe its own -e.\nSee {path}, line {line}."},
{"9c9f5f5b-971b-4a6f-ae73-8e6620a3167c", "probe.text_after_location",
 "`{at}` cannot follow the location.\n"
 "A condition starts with `if`, actions go in braces, and a name with spaces goes in double quotes.\n"
 "See {path}, line {line}."},
{"f8b6b787-8477-4775-96eb-15e4eb983554", "probe.too_many_actions",
 "the probe has more than {limit} actions.\nSplit it into several probes.\nSee {path}, line {line}."},
{"ac61c04c-5dc8-48a5-b280-597f0bbe7a9a", "probe.too_many_values",
 "an event or a key has more than {limit} values.\nSplit the probe into several.\nSee {path}, line {line}."},
{"e14604d5-1f0f-41a9-a106-f07cc23da75b", "probe.too_long",
 "the probe is {length} bytes long, and the limit is {limit}.\nSplit it into several probes.\n"
 "See {path}, line {line}."},
{"21771c6d-b793-4a0a-ad5b-dd8efbcbb7bb", "probe.too_many_probes",
 "there are more than {limit} probes.\nA wildcard covers many functions with one probe."},
{"6b2ae111-6980-4256-bcc3-19a108b340ad", "probe.no_such_action",
 "`{at}` is not an action.\nDid you mean: {nearest}?\n"
 "The actions are collect, count, sum, min, max, hist, set and stop.\nSee {path}, line {line}."},
{"ec3ca176-0d00-4e32-b915-e0a58e2ddec4", "probe.set_needs_variable",
 "`set` writes only weft's own variables, never the program's.\nWrite `set $NAME = EXPR`.\n"
 "See {path}, line {line}."},
{"17f286e0-1901-470c-94ab-1a6e4236fe9b", "probe.set_builtin",
 "`{at}` is built in and cannot be set.\nChoose another name.\nSee {path}, line {line}."},
{"bd586209-67b3-491a-aa40-dfbe9f27c853", "probe.only_at_return",
 "`{at}` exists only in a return probe.\nUse the location FUNCTION:return.\nSee {path}, line {line}."},
{"7c9707e6-260c-4890-a5e1-e42dab40bb3c", "probe.not_at_return",
 "`{at}` does not exist in a return probe.\nProbe a line of the function instead.\n"
 "See {path}, line {line}."},
{"c0b540ef-94f5-49ca-8beb-53daf6093280", "probe.no_location",
 "the probe has no location.\n"
 "Start it with FUNCTION, FUNCTION:return, FILE:LINE, *ADDRESS or usdt:PROVIDER:NAME.\n"
 "See {path}, line {line}."},
{"3ec5944d-46a8-430e-890f-f576c36b2b8a", "probe.bad_location",
 "the location is malformed.\n"
 "Write [MODULE!] and then FUNCTION[+OFFSET], FUNCTION:return, FILE:LINE, *ADDRESS or usdt:PROVIDER:NAME, "
 "with an odd name in double quotes.\nSee {path}, line {line}."},
{"09cf9fd8-e442-4af5-97f8-ce192af808c4", "probe.bad_line",
 "`:` in a location must be followed by `return` or by a line number from 1.\n"
 "Put a name that holds a colon in double quotes.\nSee {path}, line {line}."},
{"839c5600-c980-468b-b422-ef2ceccb2f15", "probe.bad_address",
 "`{at}` is not a hexadecimal address of at most 64 bits.\nWrite it as objdump shows it.\n"
 "See {path}, line {line}."},
{"1bff8c9d-2d4d-4254-a56e-4e87d35663b3", "probe.bad_offset",
 "`{at}` is not an offset.\nWrite a decimal or 0x number, or put a name that holds a + in double quotes.\n"
 "See {path}, line {line}."},
{"8e950131-1ebb-4f4c-89c2-337f6ab50210", "probe.file_not_utf8",
 "{path} is not UTF-8 text: it is UTF-16, or binary.\nSave it as UTF-8."},
{"d4339a39-ac7d-4f21-b799-c67204f8e33f", "probe.file_empty",
 "{path} holds no probes.\nWrite one on each line."},
{"4576bac9-d817-4dcd-b5dd-055723ab2244", "probe.variable_never_set",
 "`{at}` is not built in, and no probe sets it.\nDid you mean: {nearest}?\nSee {path}, line {line}."},
{"e73150d1-d8cb-4f47-a140-29cf903a0849", "probe.too_many_variables",
 "the probes set more than {limit} variables.\nUse fewer.\nSee {path}, line {line}."},
{"b82ecca1-2ec1-44c1-a07c-d616be24a70c", "probe.no_such_variable",
 "there is no variable `{variable}` in {function}.\nDid you mean: {nearest}?\n"
 "`weft list` shows the variables at a location.\nSee {path}, line {line}."},
{"845e09cb-7034-4914-b9b2-97dcee994ada", "probe.needs_debug_information",
 "`{at}` needs debug information, and there is none for {function}.\n"
 "Build with -g or install the debug symbols; without them, $arg0 to $arg5, $retval, registers, $stack, "
 "casts to C's own types and str() still work.\nSee {path}, line {line}."},
{"e254a85c-c4fc-45fe-9677-cf8a6c6c6cd8", "probe.no_such_type",
 "there is no type `{type}`.\nDid you mean: {nearest}?\nSee {path}, line {line}."},
{"e023b651-a340-4ac6-adb7-689d751a28fa", "probe.no_such_member",
 "`{type}` has no member `{member}`.\nDid you mean: {nearest}?\nIts members are: {members}.\n"
 "See {path}, line {line}."},
{"11e56d79-6116-47c1-ac56-7054da56eab6", "probe.no_such_argument",
 "`{at}` does not exist in {function}.\n`weft list` shows the variables at a location.\n"
 "See {path}, line {line}."},
{"e350d361-385b-457c-a290-f654e70ddaf7", "probe.no_result",
 "{function} returns nothing, so there is no $retval.\nCollect $args or $duration instead.\n"
 "See {path}, line {line}."},
{"a41d0b58-4928-43c3-ae8e-f871e38c8482", "probe.no_errno",
 "errno was not found in this program.\nIt needs a C library with a symbol for it.\n"
 "See {path}, line {line}."},
{"3e9b74de-a5dc-4473-8859-3c1b008747f4", "probe.optimised_out",
 "`{variable}` is optimised out here in {function}.\nThe nearest lines where it has a value: {lines}.\n"
 "Probe another place, or build with less optimisation.\nSee {path}, line {line}."},
{"031bc3b6-0a59-4bf7-b17a-b856da47e58c", "probe.needs_entry",
 "`{variable}` is gone by the time the function returns.\n"
 "Write {variable}@entry for its value at the function's entry.\nSee {path}, line {line}."},
{"bdc114a4-184f-4e37-9bcd-e1682d268d02", "probe.no_entry_value",
 "the value of `{at}` at the function's entry is not known at this place.\n"
 "Use it in a return probe, or probe the entry itself.\nSee {path}, line {line}."},
{"9d5da245-a908-4db0-8ee7-2a6cf5b65079", "probe.not_a_value",
 "`{at}` cannot be part of an expression.\n"
 "$args, $locals and $regs stand alone after `collect`; $stack after `collect` or `by`.\n"
 "See {path}, line {line}."},
{"e578ec92-2726-4ad1-a281-d5833e78d2db", "probe.dot_on_pointer",
 "`{operand}` is a pointer (`{type}`).\nWrite {operand}->{member}.\nSee {path}, line {line}."},
{"a7f5edca-8e5a-4da4-a092-a31dcde7ea31", "probe.arrow_on_object",
 "`{operand}` is not a pointer (it is a `{type}`).\nWrite {operand}.{member}.\nSee {path}, line {line}."},
{"c4555c6d-d565-4531-afaa-232b50fea266", "probe.not_a_struct",
 "`{type}` has no members.\nCast the value to a pointer to a struct first.\nSee {path}, line {line}."},
{"7395d694-253f-4cc2-816a-6858a34e835b", "probe.not_a_pointer",
 "`{at}` is a `{type}`, not a pointer or an array.\nCast it first, as in *(int *)$arg0.\n"
 "See {path}, line {line}."},
{"184858a1-19aa-44c7-ad12-c5ae75696d21", "probe.incomplete_type",
 "the size and contents of `{type}` are not known.\nCast the pointer to a complete type.\n"
 "See {path}, line {line}."},
{"ae8d5bb2-5d4f-4ea4-8854-96abbb925000", "probe.no_address",
 "`{at}` has no address here: it is in a register, a bit-field or a computed value.\n"
 "Use its value instead.\nSee {path}, line {line}."},
{"2bc55610-a018-46bf-84ed-dc58882bb960", "probe.bad_operand",
 "`{operator}` cannot be applied to a `{type}`.\nUse a member of it, or cast it.\nSee {path}, line {line}."},
{"c85f4946-b0eb-4c7c-af0b-2271f740d56c", "probe.bad_operands",
 "`{operator}` cannot be applied to a `{left}` and a `{right}`.\nCast one of them.\n"
 "See {path}, line {line}."},
{"c771ee4d-1017-45c4-8c42-c92bc2a0cc1f", "probe.bad_cast",
 "a `{from}` cannot be cast to `{to}`.\n"
 "Casts convert between numbers and pointers; to reinterpret memory, cast its address.\n"
 "See {path}, line {line}."},
{"5e8f6893-5892-458c-9803-13c2c739bac5", "probe.not_a_number",
 "`{at}` is a `{type}`, where a number or a pointer is needed.\n"
 "Use a member of it, or compare it with something.\nSee {path}, line {line}."},
{"b51847d1-8319-4170-bd56-b5b66b1b1361", "probe.too_wide",
 "a `{type}` can be collected, but not computed with.\n"
 "Collect it, or read its parts through a cast of its address.\nSee {path}, line {line}."},
{"3cc049e6-a65f-43c8-ba04-5ab56ee814ff", "probe.bad_string_comparison",
 "a string can only be compared with a literal that holds no NUL, by == or !=.\n"
 "For a prefix, write str(p, 3) == \"abc\".\nSee {path}, line {line}."},
{"09fb6b97-ceb3-4985-8fc5-6c71fca7fe8d", "probe.not_a_string",
 "a `{type}` cannot be compared with a string.\nIf it holds the address of one, write str() around it.\n"
 "See {path}, line {line}."},
{"fa9f83d4-4585-48ba-9227-dbb65b2b3d87", "probe.bad_key",
 "a `{type}` cannot be a key.\nGroup by numbers, pointers, strings, $caller or $stack.\n"
 "See {path}, line {line}."},
{"76a41813-a63b-40bf-8e50-bb0b2570f6e8", "probe.too_complex",
 "the expression takes more than {limit} operations.\nSimplify it.\nSee {path}, line {line}."},
{"1ebd9a02-65e9-4f19-8d24-1af2eb1adfa6", "probe.record_too_large",
 "the values take {size} bytes even when cut short, and a record holds {limit}.\nCollect fewer of them.\n"
 "See {path}, line {line}."},
{"613f7583-fb4c-4677-9144-22c4b72c267c", "probe.facts_in_kernel",
 "{location} is in the kernel, and $offcpu, $switches, $faults and $syscalls are for probes in a program."},
