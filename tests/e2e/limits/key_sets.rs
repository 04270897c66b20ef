//! What an issuer's server may send, and how slowly.

use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::extract::Path;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use futures_util::stream;
use leadkey_tests::{Background, Issuer};

use super::*;

/// How the server answers, after so many redirects.
#[derive(Clone, Copy)]
enum Answer {
    PaddedTo(usize),
    Endless,
    /// The headers, and no more.
    Stalled,
}

fn respond(answer: Answer, keys: &str) -> Response {
    let spaces = || Ok::<_, std::io::Error>(" ".repeat(4096));
    match answer {
        Answer::PaddedTo(bytes) => format!("{keys}{}", " ".repeat(bytes - keys.len())).into_response(),
        Answer::Endless => Body::from_stream(stream::repeat_with(spaces)).into_response(),
        Answer::Stalled => Body::from_stream(stream::once(async move {
            std::future::pending::<()>().await;
            spaces()
        }))
        .into_response(),
    }
}

#[tokio::test]
async fn a_fetch_has_a_size_a_number_of_redirects_and_a_time_and_beyond_them_the_last_keys_stay() {
    let (old, new) = (Issuer::random(), Issuer::random());
    let script = Arc::new(Mutex::new((3, Answer::PaddedTo(MB), old.jwks())));
    let served = script.clone();
    let keys = async move |Path(hop): Path<usize>| match served.lock().unwrap().clone() {
        (redirects, ..) if hop < redirects => Redirect::temporary(&format!("/{}", hop + 1)).into_response(),
        (_, answer, keys) => respond(answer, &keys),
    };
    let routes = axum::Router::new().route("/{hop}", get(keys));
    let server = Background::serve(async move |listener| axum::serve(listener, routes).await);
    let setup = setup(Backend::Engine).env("LEADKEY_AUTH__ISSUERS__0__JWKS", &format!("{}/0", server.url()));
    let mut sidecar = setup.start().await;
    let [old_key, new_key] = [&old, &new].map(|issuer| sidecar.bearer(&issuer.sign(json!({"tenant_id": "acme"}))));

    for (redirects, answer, cause) in [
        (0, Answer::PaddedTo(MB + 1), "more than 1048576 bytes"),
        (0, Answer::Endless, "more than 1048576 bytes"),
        (4, Answer::PaddedTo(1000), "answered 307"),
        (usize::MAX, Answer::PaddedTo(1000), "answered 307"),
        (0, Answer::Stalled, "timed out"),
    ] {
        *script.lock().unwrap() = (redirects, answer, new.jwks());
        sidecar.reload().await.unwrap();
        let failure = sidecar.logged("cannot fetch an issuer's signing keys").pop().unwrap();
        assert!(failure["why"].as_str().unwrap().contains(cause), "{failure}");
        old_key.call("Put", a_box(json!({}))).await.ok();
    }
    *script.lock().unwrap() = (0, Answer::PaddedTo(1000), new.jwks());
    new_key.call("Put", a_box(json!({}))).await.ok();
}
