// Arguments and results in Rust's own calling convention. Each function is called with 1, then 2.
#![allow(dead_code)]
use std::{collections::BTreeMap, rc::Rc, sync::Arc};

enum Command { Ping, Set { key: String, value: u64 } }
#[derive(Clone, Copy)]
enum Colour { Red, Green }
struct Request { name: String, command: Command, colour: Colour, pair: (u8, i64), shared: Arc<u64>, counted: Rc<Three>, ages: BTreeMap<u32, u32> }
struct Three { a: u32, b: u32, c: u32 }
struct Mixed { a: u64, b: f64 }

fn opaque<T>(value: T) -> T {
    let copy = unsafe { std::ptr::read_volatile(&value) };
    std::mem::forget(value);
    copy
}

#[inline(never)] fn handle(request: &Request) { opaque(request); }
#[inline(never)] fn parse(x: u32) -> Result<u8, String> { if opaque(x) == 1 { Ok(7) } else { Err("bad".into()) } }
#[inline(never)] fn find(x: u32) -> Option<u32> { if opaque(x) == 1 { Some(x + 10) } else { None } }
#[inline(never)] fn small(x: u32) -> Option<u8> { if opaque(x) == 1 { Some(x as u8) } else { None } }
#[inline(never)] fn pair(x: u32) -> (u32, bool) { (opaque(x) + 100, opaque(x) == 2) }
#[inline(never)] fn floats(x: u32) -> (f32, f32) { (opaque(x) as f32 + 0.5, opaque(x) as f32) }
#[inline(never)] fn three(x: u32) -> Three { Three { a: opaque(x), b: opaque(x) + 1, c: opaque(x) + 2 } }
#[inline(never)] fn mixed(x: u32) -> Mixed { Mixed { a: opaque(x) as u64, b: opaque(x) as f64 + 0.5 } }
#[inline(never)] fn numbers(x: u32) -> Vec<u32> { vec![x; opaque(x) as usize] }
#[inline(never)] fn wide(x: u32) -> Option<u128> { if opaque(x) == 1 { Some(1 << 100) } else { None } }
#[inline(never)] fn half(x: u32) -> (u64, u64) { (opaque(x) as u64 + 50, opaque(x) as u64 + 60) }
#[inline(never)] fn take(slice: &[u32], text: String, maybe: Option<u32>, last: u32) { opaque((slice, text, maybe, last)); }

fn main() {
    for x in 1..opaque(3) {
        handle(&Request {
            name: format!("user{}", x),
            command: if x == 1 { Command::Ping } else { Command::Set { key: "k".into(), value: 9 } },
            colour: if x == 1 { Colour::Red } else { Colour::Green },
            pair: (1, -2),
            shared: Arc::new(77),
            counted: Rc::new(Three { a: 4, b: 5, c: 6 }),
            ages: (0..5000).map(|key| (key * 2, key)).collect(),
        });
        opaque((parse(x), find(x), small(x), pair(x), floats(x), three(x), mixed(x), numbers(x), wide(x), half(x).1));
        take(opaque(&[x, 5]), x.to_string(), opaque(Some(x)), opaque(x + 8));
    }
}
