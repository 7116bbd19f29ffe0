// Enums with data: with a tag of their own, and with the tag in values that a field leaves unused.
use std::num::NonZeroU32;

#[allow(dead_code)]
enum Command {
    Quit,
    Move(i32, i32),
    Set { key: &'static str },
    Rename(u64, &'static str),
}

#[allow(dead_code)]
enum Only {
    Value(u8),
}

#[allow(dead_code)]
struct Job {
    id: u8,
    result: Result<u16, bool>,
}

#[inline(never)]
fn keep<T>(value: &T) {
    unsafe { std::arch::asm!("/* {0} */", in(reg) value) }
}

macro_rules! taker {
    ($name:ident, $type:ty) => {
        #[inline(never)]
        fn $name(value: &$type) {
            keep(&stringify!($name));
            keep(value)
        }
    };
}

taker!(tagged, Option<u32>);
taker!(niche, Option<NonZeroU32>);
taker!(nested, Option<Option<bool>>);
taker!(letter, Option<char>);
taker!(text, Option<&'static str>);
taker!(wide, Option<u128>);
taker!(command, Command);
taker!(only, Only);
taker!(job, Job);

fn main() {
    [Some(5), None].iter().for_each(tagged);
    [NonZeroU32::new(7), None].iter().for_each(niche);
    [Some(Some(true)), Some(Some(false)), Some(None), None].iter().for_each(nested);
    [Some('a'), None].iter().for_each(letter);
    [Some("word"), None].iter().for_each(text);
    [Some(1 << 64), None].iter().for_each(wide);
    let commands = [Command::Quit, Command::Move(-1, 2), Command::Set { key: "k" }, Command::Rename(3, "new")];
    commands.iter().for_each(command);
    [Only::Value(4), Only::Value(5)].iter().for_each(only);
    [Job { id: 1, result: Ok(2) }, Job { id: 3, result: Err(true) }].iter().for_each(job);
}
