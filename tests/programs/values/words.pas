// Strings that a descriptor leads to, and a set.
program words;
type
  TRow = array[1..3] of longint;
  TDigits = set of 0..9;
var
  row: TRow = (10, 20, 30);
  digits: TDigits = [1, 3];

function Add(n: longint; const heap: ansistring; fixed: shortstring): longint;
begin
  Add := n + length(heap) + length(fixed) + row[1] + ord(1 in digits); // line: add
end;

begin
  writeln(Add(1, 'hello', 'abc'));
  writeln(Add(2, '', ''));
end.
