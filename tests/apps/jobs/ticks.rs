// Shares loops that are too small to share, unless it is cured.
use rayon::prelude::*;

fn main() {
    let cured = std::env::args().nth(1).unwrap() == "cured";
    let mut bodies = vec![1.0f64; 500];
    for _ in 0..200_000 {
        if cured {
            bodies.iter_mut().for_each(|x| *x = (*x + 1.0).sqrt());
        } else {
            bodies.par_iter_mut().for_each(|x| *x = (*x + 1.0).sqrt());
        }
    }
    println!("{}", bodies[3]);
}
