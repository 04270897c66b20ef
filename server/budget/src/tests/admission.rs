use futures_util::future::join_all;

use super::*;

/// Calls that start together and each spend 5 ms at the store. Gives how many were admitted.
async fn together(calls: usize, method: &Arc<MethodBudget>, caller: &Caller, units: f64) -> usize {
    let call = |_| async {
        let ticket = method.admit(caller, far_off()).await.ok()?;
        tokio::time::sleep(Duration::from_millis(5)).await;
        charge(&ticket, method, units);
        Some(())
    };
    join_all((0..calls).map(call)).await.into_iter().flatten().count()
}

#[tokio::test(start_paused = true)]
async fn many_concurrent_calls_within_the_default_budget_all_succeed() {
    let (shop, acme) = (shop(""), tenant("acme"));
    assert_eq!(together(64, &shop.update, &acme, 7.0).await, 64);
    assert_eq!(together(64, &shop.update, &acme, 7.0).await, 64);
    assert_eq!(together(1000, &shop.get, &acme, 0.5).await, 1000);
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_updates_to_the_largest_items_overshoots_by_no_more_than_is_stated() {
    let shop = shop("");
    assert_eq!(together(500, &shop.update, &tenant("untried"), 400.0).await, 4);

    let (known, disguised) = (tenant("known"), tenant("disguised"));
    spend(&shop.update, &known, 400.0).unwrap();
    spend(&shop.update, &disguised, 1.0).unwrap();
    advance(SECOND).await;
    assert_eq!(together(500, &shop.update, &known, 400.0).await, 3);
    // The worst case: every unsettled call at the largest cost, when the balance is all but gone.
    let admitted = together(500, &shop.update, &disguised, 400.0).await;
    assert!((32..=1000 / 400 + 32).contains(&admitted), "{admitted}");
}

#[tokio::test(start_paused = true)]
async fn the_line_is_bounded_and_holds_up_neither_reads_nor_other_tenants() {
    let (shop, acme) = (shop("tenant = { max_unsettled_writes = 1, max_waiting = 1 }"), tenant("acme"));
    let first = try_admit(&shop.update, &acme).unwrap().unwrap();
    let mut second = pin!(shop.update.admit(&acme, far_off()));
    assert!(second.as_mut().now_or_never().is_none());
    let refusal = spend(&shop.update, &acme, 1.0).unwrap_err();
    assert!(refusal.reason() == Reason::Overloaded && refusal.message().contains("tenant.max_waiting"));
    spend(&shop.get, &acme, 1.0).unwrap();
    spend(&shop.update, &tenant("globex"), 1.0).unwrap();
    drop(first);
    second.now_or_never().unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_caller_who_gives_up_leaves_no_place_taken() {
    let (shop, acme) = (shop("tenant = { max_unsettled_writes = 1, max_waiting = 1 }"), tenant("acme"));
    let first = try_admit(&shop.update, &acme).unwrap().unwrap();
    let timed_out = shop.update.admit(&acme, Instant::now() + SECOND).await.err().unwrap();
    assert_eq!(timed_out.reason(), Reason::Overloaded);

    let mut granted_too_late = Box::pin(shop.update.admit(&acme, far_off()));
    assert!(granted_too_late.as_mut().now_or_never().is_none());
    drop(first);
    drop(granted_too_late);
    spend(&shop.update, &acme, 1.0).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_write_that_only_read_leaves_its_method_untried() {
    let (shop, acme) = (shop(""), tenant("acme"));
    let at_once = || Vec::from_iter(std::iter::from_fn(|| try_admit(&shop.update, &acme))).len();
    try_admit(&shop.update, &acme).unwrap().unwrap().charge(&Capacity::of("shop", None, 1.0, 0.0));
    assert_eq!(at_once(), 4);
    spend(&shop.update, &acme, 400.0).unwrap();
    assert!(at_once() <= 4);
}

#[tokio::test(start_paused = true)]
async fn what_a_repeated_batch_has_read_bars_the_next_call_and_not_its_own_writes() {
    let (shop, acme) = (shop("tenant.read_units_per_second = 10"), tenant("acme"));
    try_admit(&shop.update, &acme).unwrap().unwrap().charge(&Capacity::of("shop", None, 1000.0, 1.0));
    spend(&shop.update.ignoring_read_debt(), &acme, 1.0).unwrap();
    assert_over(spend(&shop.update, &acme, 1.0), "tenant.read_units_per_second");
}
