use std::os::unix::fs::PermissionsExt;

use leadkey_tests::{Backend, Setup, on_each_backend};

use crate::shop::{create, get};

const SOCKET: &str = "listen.grpc = 'unix:grpc.sock'";

on_each_backend! {
    async fn a_unix_socket_serves_and_is_taken_over_after_a_kill(backend) {
        let mut shop = Setup::shop(backend).config(SOCKET).start().await;
        let (ann, socket) = (shop.user("acme", "ann"), shop.path("grpc.sock"));
        let mode = || socket.metadata().unwrap().permissions().mode() & 0o777;
        create(&ann, "A1", 1).await.ok();
        assert_eq!(mode(), 0o660);
        shop.kill();
        assert!(socket.exists());
        shop.reconfigure("listen.socket_mode = '666'");
        shop.restart().await;
        get(&ann, "A1").await.ok();
        assert_eq!(mode(), 0o666);
        shop.stop().await;
        assert!(!socket.exists());
    }
}

#[tokio::test]
async fn an_address_in_use_is_named_and_left_alone() {
    let shop = Setup::shop(Backend::Dynoxide).config(SOCKET).start().await;
    shop.run(&["serve"]).failed(&["grpc.sock", "another process is listening"]);
    get(&shop.user("acme", "ann"), "A1").await.refused("NOT_FOUND");

    shop.reconfigure("listen.grpc = 'unix:secret'");
    shop.run(&["serve"]).failed(&["not a socket"]);
    assert!(shop.path("secret").is_file());

    shop.reconfigure(&format!("listen = {{ grpc = '127.0.0.1:0', admin = '{}' }}", shop.listening("admin")));
    shop.run(&["serve"]).failed(&["listen.admin", shop.listening("admin"), "in use"]);
}
