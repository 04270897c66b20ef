use super::*;

#[tokio::test(start_paused = true)]
async fn a_tenant_gets_one_partitions_worth_by_default() {
    let (shop, acme) = (shop(""), tenant("acme"));
    assert_eq!((allowed(&shop.get, &acme), allowed(&shop.update, &acme)), (3000, 1000));
    assert_eq!(allowed(&shop.update, &tenant("globex")), 1000);
}

#[tokio::test(start_paused = true)]
async fn an_overdraft_is_repaid_before_the_next_call_and_refusals_are_free() {
    let (shop, acme) = (shop("tenant.write_units_per_second = 100"), tenant("acme"));
    spend(&shop.update, &acme, 400.0).unwrap();
    for _ in 0..1000 {
        let refusal = assert_over(spend(&shop.update, &acme, 1.0), "tenant.write_units_per_second");
        assert_eq!(refusal.retry_after(), Some(Duration::from_millis(3001)));
    }
    spend(&shop.get, &acme, 1.0).unwrap();
    advance(Duration::from_millis(2999)).await;
    spend(&shop.update, &acme, 1.0).unwrap_err();
    advance(Duration::from_millis(2)).await;
    spend(&shop.update, &acme, 1.0).unwrap();
}

#[tokio::test(start_paused = true)]
async fn an_attempt_that_reports_nothing_costs_the_learnt_estimate() {
    let (shop, acme) = (shop(""), tenant("acme"));
    spend(&shop.update, &acme, 40.0).unwrap();
    for _ in 0..2 {
        let ticket = try_admit(&shop.update, &acme).unwrap().unwrap();
        ticket.charge_unreported();
        ticket.charge_unreported();
        assert_eq!(ticket.write_units(), 80.0);
    }
    assert_eq!(allowed(&shop.update, &acme), 800);
}

#[tokio::test(start_paused = true)]
async fn one_tenants_expensive_calls_leave_anothers_estimate_alone() {
    let (shop, acme, globex) = (shop(""), tenant("acme"), tenant("globex"));
    spend(&shop.update, &globex, 1.0).unwrap();
    spend(&shop.update, &acme, 900.0).unwrap();
    let tickets: Vec<_> = (0..32).map(|_| try_admit(&shop.update, &globex).unwrap().unwrap()).collect();
    tickets[0].charge_unreported();
    assert_eq!(tickets[0].write_units(), 1.0);
}

#[tokio::test(start_paused = true)]
async fn an_override_outranks_a_tier_which_outranks_the_default() {
    let shop = shop(
        "tenant = { read_units_per_second = 10, write_units_per_second = 1 }
         tiers.gold = { read_units_per_second = 20, write_units_per_second = 2 }
         overrides.vip.read_units_per_second = 30",
    );
    let both = |name: &str, tier: &str| {
        let caller = caller_with(json!({ "tenant_id": name, "tier": tier }));
        (allowed(&shop.get, &caller), allowed(&shop.update, &caller))
    };
    assert_eq!([both("a", "unlisted"), both("b", "gold"), both("vip", "gold")], [(10, 1), (20, 2), (30, 2)]);
}

#[tokio::test(start_paused = true)]
async fn a_token_from_before_a_downgrade_neither_restores_the_tier_nor_refills_the_bucket() {
    let shop = shop("tenant.read_units_per_second = 10\ntiers.gold.read_units_per_second = 100");
    let old = caller_with(json!({ "tenant_id": "acme", "tier": "gold", "iat": 1 }));
    let new = caller_with(json!({ "tenant_id": "acme", "iat": 2 }));
    assert_eq!([allowed(&shop.get, &old), allowed(&shop.get, &new), allowed(&shop.get, &old)], [100, 0, 0]);
    advance(SECOND).await;
    assert_eq!(allowed(&shop.get, &old), 10);
}

#[tokio::test(start_paused = true)]
async fn each_caller_without_a_tenant_has_a_budget_of_its_own() {
    let shop = shop("tenant.read_units_per_second = 5");
    let job = |name: &str| allowed(&shop.get, &caller_with(json!({ "sub": name })));
    assert_eq!([job("a"), job("b"), job("a"), allowed(&shop.get, &tenant("a"))], [5, 5, 0, 5]);
}

#[tokio::test(start_paused = true)]
async fn method_index_and_table_budgets_are_shared_by_all_tenants() {
    let shop = shop(
        "methods.'Shop/Update'.write_units_per_second = 3
         indexes.'shop/GSI1'.read_units_per_second = 4
         tables.shop.read_units_per_second = 10",
    );
    let (acme, globex) = (tenant("acme"), tenant("globex"));
    assert_eq!([&shop.update, &shop.list, &shop.get].map(|method| allowed(method, &acme)), [3, 4, 6]);
    assert_over(spend(&shop.update, &globex, 1.0), "methods.Shop/Update.write_units_per_second");
    assert_over(spend(&shop.list, &globex, 1.0), "indexes.shop/GSI1.read_units_per_second");
    assert_over(spend(&shop.get, &globex, 1.0), "tables.shop.read_units_per_second");
    shop.budgets.reload(&settings("")).unwrap();
    assert_eq!(allowed(&shop.update, &globex), 1000, "the shared budget's refusal was charged to the tenant");
}

#[tokio::test(start_paused = true)]
async fn an_index_budget_counts_only_the_index_part_of_a_write() {
    let (shop, acme) = (shop("indexes.'shop/GSI1'.write_units_per_second = 5"), tenant("acme"));
    let write = || {
        let mut capacity = Capacity::of("shop", None, 0.0, 50.0);
        capacity.add("shop", Some("GSI1"), 0.0, 1.0);
        try_admit(&shop.update, &acme).unwrap().map(|ticket| ticket.charge(&capacity))
    };
    assert_eq!((0..10).filter(|_| write().is_ok()).count(), 5);
}

#[tokio::test(start_paused = true)]
async fn shadow_mode_counts_what_it_would_refuse_and_leaves_no_debt() {
    let (shop, acme) = (shop("shadow = true\ntenant.read_units_per_second = 10"), tenant("acme"));
    (0..100).for_each(|_| spend(&shop.get, &acme, 1.0).unwrap());
    let usage = &shop.budgets.usage(Some("acme"), 1).tenants[0].methods["Shop/Get"];
    assert_eq!((usage.calls, usage.refused, usage.cost.read_units), (100, 90, 100.0));
    shop.budgets.reload(&settings("tenant.read_units_per_second = 10")).unwrap();
    advance(SECOND).await;
    assert_eq!(allowed(&shop.get, &acme), 10);
}

#[tokio::test(start_paused = true)]
async fn a_reload_keeps_debt() {
    let (shop, acme) = (shop("tenant.write_units_per_second = 10"), tenant("acme"));
    spend(&shop.update, &acme, 410.0).unwrap();
    shop.budgets.reload(&settings("tenant.write_units_per_second = 100")).unwrap();
    let refusal = spend(&shop.update, &acme, 1.0).unwrap_err();
    assert_eq!(refusal.retry_after(), Some(Duration::from_millis(4001)));
}

#[tokio::test(start_paused = true)]
async fn a_rate_of_zero_refuses_everything_and_an_infinite_one_nothing() {
    let shop = shop("tenant = { write_units_per_second = 0, read_units_per_second = inf }");
    assert_eq!(spend(&shop.update, &tenant("acme"), 1.0).unwrap_err().retry_after(), None);
    assert_eq!(allowed(&shop.get, &tenant("acme")), 10_000);
}

#[tokio::test(start_paused = true)]
async fn a_call_is_capped_by_the_tighter_of_its_pattern_and_the_settings() {
    let budgets = shop("call = { max_read_units = 100, max_write_units = 20 }").budgets;
    let method = budgets.for_method(Shape { max_read_units: Some(50), max_write_units: Some(50), ..Shape::default() });
    assert_eq!((method.call_read_cap(), method.call_write_cap()), (Some(50.0), Some(20.0)));
}

#[tokio::test(start_paused = true)]
async fn a_hundred_thousand_tenants_take_bounded_memory_and_no_debt_is_forgotten() {
    let (shop, debtor) = (shop(""), tenant("debtor"));
    spend(&shop.update, &debtor, 1e6).unwrap();
    let mut passing = tenant("passing");
    for number in 0..100_000 {
        passing.tenant = Some(number.to_string().into());
        spend(&shop.get, &passing, 1.0).unwrap();
        if number % 1000 == 0 {
            advance(SECOND).await;
        }
    }
    assert!(shop.budgets.accounts.tenants() < 25_000);
    spend(&shop.update, &debtor, 1.0).unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn past_max_tenants_a_new_tenant_is_refused_until_a_debt_is_repaid() {
    let shop = shop("max_tenants = 2");
    spend(&shop.update, &tenant("a"), 5000.0).unwrap();
    spend(&shop.update, &tenant("b"), 9000.0).unwrap();
    assert_eq!(spend(&shop.get, &tenant("c"), 1.0).unwrap_err().reason(), Reason::Overloaded);
    advance(5 * SECOND).await;
    spend(&shop.get, &tenant("c"), 1.0).unwrap();
    spend(&shop.update, &tenant("b"), 1.0).unwrap_err();
}
