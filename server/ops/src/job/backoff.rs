//! Waiting out throttles and outages during a long job.

use std::time::Duration;

use leadkey_store::Error;

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// With the pauses above, about half a minute.
const ATTEMPTS: u32 = 16;

/// Counts the attempts at a request that is safe to repeat.
#[derive(Default)]
pub struct Backoff(u32);

impl Backoff {
    /// Pauses before another attempt, or gives the error back where one would not help.
    pub async fn after(&mut self, error: Error) -> Result<(), Error> {
        let passes =
            matches!(error, Error::Throttled { .. } | Error::Conflict | Error::Unavailable(_) | Error::Unknown(_));
        if !passes || self.0 == ATTEMPTS {
            return Err(error);
        }
        let pause = LONGEST_PAUSE.min(FIRST_PAUSE * 2u32.pow(self.0));
        tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        self.0 += 1;
        Ok(())
    }
}

pub async fn retry<T, F: Future<Output = Result<T, Error>>>(request: impl Fn() -> F) -> Result<T, Error> {
    let mut backoff = Backoff::default();
    loop {
        match request().await {
            Ok(answer) => return Ok(answer),
            Err(error) => backoff.after(error).await?,
        }
    }
}
