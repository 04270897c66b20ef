//! Adds this sidecar's spend toward daily and monthly caps to the fleet's totals.

use leadkey_auth::Tier;
use leadkey_budget::Budgets;
use redis::RedisResult;
use redis::aio::MultiplexedConnection;

/// Few enough that one script holds the server for a few milliseconds.
const KEYS_AT_ONCE: usize = 200;
/// Totals outlive their period by this much, in case the server's clock runs ahead.
const SPARE_SECONDS: u64 = 86_400;

/// Each key is a hash of the running totals and of what each spender has reported. Spenders report their whole spend
/// rather than an increment, so a report can be repeated, and a server that lost its data is made whole again.
/// The hash also has the tenant's tier, from the newest token that any of them has seen.
const REPORT: &str = r"
local answers = {}
for at, key in ipairs(KEYS) do
  local first, answer = 5 * at - 3, {}
  for side = 0, 1 do
    local field, own = side .. ':' .. ARGV[1], ARGV[first + 1 + side]
    local more = math.max(0, tonumber(own) - tonumber(redis.call('HGET', key, field) or 0))
    if more > 0 then redis.call('HSET', key, field, own) end
    answer[side + 1] = redis.call('HINCRBYFLOAT', key, 'total:' .. side, more)
  end
  local issued, tier = ARGV[first + 3], ARGV[first + 4]
  local newest = tonumber(redis.call('HGET', key, 'issued') or 0)
  if tonumber(issued) > newest or (tonumber(issued) == newest and tier ~= '') then
    redis.call('HSET', key, 'issued', issued, 'tier', tier)
  end
  answer[3], answer[4] = redis.call('HGET', key, 'issued') or '0', redis.call('HGET', key, 'tier') or ''
  redis.call('EXPIREAT', key, ARGV[first])
  answers[at] = answer
end
return answers";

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
            command.arg(spent.tier.issued_at).arg(spent.tier.name.as_deref().unwrap_or_default());
        }
        let answers: Vec<(f64, f64, u64, String)> = command.query_async(server).await?;
        for (spent, (read, write, issued_at, name)) in batch.iter().zip(answers) {
            let tier = Tier { name: (!name.is_empty()).then(|| name.into()), issued_at };
            budgets.hear_spend(spent, [read - spent.units[0], write - spent.units[1]], &tier);
        }
    }
    Ok(())
}
