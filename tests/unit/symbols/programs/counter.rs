mod stock {
    #[inline(never)]
    pub fn take(name: &str, amount: u32) -> usize {
        name.len() + amount as usize
    }
}

fn main() {
    println!("{}", stock::take("nails", std::env::args().count() as u32));
}
