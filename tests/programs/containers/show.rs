// Prints a value as JSON, through the library's own interface.
use std::cell::{Cell, RefCell};
use std::collections::*;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

trait Show { fn show(&self) -> String; }
fn list(parts: impl Iterator<Item = String>) -> String { format!("[{}]", parts.collect::<Vec<_>>().join(",")) }

macro_rules! shows { ($([$($generic:ident),*] $kind:ty => |$it:ident| $text:expr;)*) => {
    $(impl<$($generic: Show),*> Show for $kind { fn show(&self) -> String { let $it = self; $text } })* } }
shows! {
    [] u8 => |it| it.to_string();
    [] i16 => |it| it.to_string();
    [] u32 => |it| it.to_string();
    [] i64 => |it| it.to_string();
    [] i128 => |it| it.to_string();
    [] f64 => |it| it.to_string();
    [] bool => |it| it.to_string();
    [] String => |it| format!("{:?}", it);
    [] &str => |it| format!("{:?}", it);
    [] Box<str> => |it| format!("{:?}", it);
    [] Arc<str> => |it| format!("{:?}", it);
    [] Duration => |it| it.as_nanos().to_string();
    [] Cell<u32> => |it| it.get().show();
    [T] RefCell<T> => |it| it.borrow().show();
    [T] Vec<T> => |it| list(it.iter().map(Show::show));
    [T] &[T] => |it| list(it.iter().map(Show::show));
    [T] Box<[T]> => |it| list(it.iter().map(Show::show));
    [T] VecDeque<T> => |it| list(it.iter().map(Show::show));
    [T] HashSet<T> => |it| list(it.iter().map(Show::show));
    [T] BTreeSet<T> => |it| list(it.iter().map(Show::show));
    [K, V] HashMap<K, V> => |it| list(it.iter().map(|(key, value)| format!("[{},{}]", key.show(), value.show())));
    [K, V] BTreeMap<K, V> => |it| list(it.iter().map(|(key, value)| format!("[{},{}]", key.show(), value.show())));
    [A, B] (A, B) => |it| format!("[{},{}]", it.0.show(), it.1.show());
    [] Box<u32> => |it| format!("\"{:p}\"", &**it);
    [T] Rc<T> => |it| format!("\"{:p}\"", &**it);
    [] Arc<i64> => |it| format!("\"{:p}\"", &**it);
    [T] Option<T> => |it| it.as_ref().map_or("\"None\"".into(), |value| format!("{{\"Some\":{}}}", value.show()));
    [T, E] Result<T, E> => |it| match it {
        Ok(value) => format!("{{\"Ok\":{}}}", value.show()),
        Err(value) => format!("{{\"Err\":{}}}", value.show()),
    };
    [A, B] Order<A, B> => |it| match it {
        Order::Stop => "\"Stop\"".into(),
        Order::Both(a, b) => format!("{{\"Both\":[{},{}]}}", a.show(), b.show()),
        Order::Set { key } => format!("{{\"Set\":{{\"key\":{}}}}}", key.show()),
    };
    [A, B] Record<A, B> => |it| format!("{{\"a\":{},\"b\":{}}}", it.a.show(), it.b.show());
}

enum Order<A, B> { Stop, Both(A, B), Set { key: B } }
struct Record<A, B> { a: A, b: B }

// One that wraps around the end of its buffer.
fn shifted<T>(mut all: Vec<T>) -> VecDeque<T> {
    let mut deque = VecDeque::from(all.split_off(all.len() / 2));
    while let Some(last) = all.pop() { deque.push_front(last); }
    deque
}
