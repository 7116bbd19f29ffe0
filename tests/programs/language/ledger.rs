use std::hint::black_box;

pub mod books {
    pub struct Account {
        pub id: u32,
        pub balance: i64,
    }

    impl Account {
        #[inline(never)]
        pub fn deposit(&mut self, amount: i64) -> i64 {
            self.balance += amount;
            self.balance
        }
    }

    #[inline(never)]
    pub fn interest(amount: u64, percent: u8, rate: f64) -> u64 {
        amount * u64::from(percent) + rate as u64
    }

    #[inline(never)]
    pub fn larger<T: PartialOrd>(left: T, right: T) -> T {
        if left > right { left } else { right }
    }
}

fn main() {
    let mut account = books::Account { id: 7, balance: 0 };
    for turn in 1..=3u8 {
        let balance = black_box(&mut account).deposit(black_box(i64::from(turn) * 10));
        let interest = books::interest(black_box(100), black_box(turn), black_box(1.5));
        println!("{} {balance} {interest}", account.id);
    }
    println!("{}", books::larger(black_box(1i32), black_box(2)));
    println!("{}", books::larger(black_box(4u64), black_box(3)));
}
