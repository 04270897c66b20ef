//! dynoxide, for the tests that are not in Rust. Prints its URL, and serves until its input ends.

use std::io;

use leadkey_tests::Endpoint;

fn main() -> io::Result<()> {
    let dynoxide = Endpoint::dynoxide();
    println!("{}", dynoxide.url());
    io::copy(&mut io::stdin(), &mut io::sink()).map(drop)
}
