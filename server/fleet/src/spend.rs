//! Adds this sidecar's spend toward daily and monthly caps to the fleet's totals.

use leadkey_gateway::budget::Budgets;
use redis::RedisResult;
use redis::aio::MultiplexedConnection;

/// Few enough that one script holds the server for a few milliseconds.
const KEYS_AT_ONCE: usize = 200;
/// Totals outlive their period by this much, in case the server's clock runs ahead.
const SPARE_SECONDS: u64 = 86_400;

/// Each key is a hash of the running totals and of what each spender has reported. Spenders report their whole spend
/// rather than an increment, so a report can be repeated, and a server that lost its data is made whole again.
const REPORT: &str = r"
local totals = {}
for at, key in ipairs(KEYS) do
  for side = 0, 1 do
    local field, own = side .. ':' .. ARGV[1], ARGV[3 * at + side]
    local more = math.max(0, tonumber(own) - tonumber(redis.call('HGET', key, field) or 0))
    if more > 0 then redis.call('HSET', key, field, own) end
    totals[#totals + 1] = redis.call('HINCRBYFLOAT', key, 'total:' .. side, more)
  end
  redis.call('EXPIREAT', key, ARGV[3 * at - 1])
end
return totals";

pub async fn share(budgets: &Budgets, all: bool, fleet: &str, server: &mut MultiplexedConnection) -> RedisResult<()> {
    for batch in budgets.take_spend(all).chunks(KEYS_AT_ONCE) {
        let mut command = redis::cmd("EVAL");
        command.arg(REPORT).arg(batch.len());
        for spent in batch {
            command.arg(format!("{fleet}:spend:{}:{}:{}", spent.period, spent.ends, spent.account));
        }
        command.arg(budgets.spender());
        for spent in batch {
            command.arg(spent.ends.saturating_add(SPARE_SECONDS)).arg(&spent.units[..]);
        }
        let totals: Vec<f64> = command.query_async(server).await?;
        for (spent, total) in batch.iter().zip(totals.as_chunks::<2>().0) {
            budgets.hear_spend(spent, [0, 1].map(|side| total[side] - spent.units[side]));
        }
    }
    Ok(())
}
