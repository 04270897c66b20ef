use leadkey_grpc::client::Client;
use leadkey_tests::{Backend, Setup, Sidecar, leadkey, run};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::json;
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

use crate::shop::{create, get};

const TLS: &str = "listen.tls = { certificate = 'server.pem', key = 'server.key' }";

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    pub fn random() -> Self {
        let mut own = CertificateParams::default();
        own.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        own.distinguished_name.push(rcgen::DnType::CommonName, "test authority");
        Self(CertifiedIssuer::self_signed(own, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A certificate for loopback, and its key.
    pub fn issue(&self) -> (String, String) {
        let key = KeyPair::generate().unwrap();
        let certificate = CertificateParams::new(["127.0.0.1".into()]).unwrap().signed_by(&key, &self.0).unwrap();
        (certificate.pem(), key.serialize_pem())
    }

    fn trusted(&self) -> ClientTlsConfig {
        ClientTlsConfig::new().ca_certificate(Certificate::from_pem(self.pem()))
    }

    fn identity(&self) -> Identity {
        let (certificate, key) = self.issue();
        Identity::from_pem(certificate, key)
    }

    fn shop(&self) -> Setup {
        let (certificate, key) = self.issue();
        Setup::shop(Backend::Engine).config(TLS).file("server.pem", certificate).file("server.key", key)
    }
}

async fn is_served(shop: &Sidecar, tls: Option<ClientTlsConfig>) -> bool {
    match Client::connect(&shop.address(), tls).await {
        Ok(client) => client.methods().await.is_ok(),
        Err(_) => false,
    }
}

#[tokio::test]
async fn tls_refuses_plain_text_and_takes_a_renewed_certificate() {
    let (old, new) = (Authority::random(), Authority::random());
    let mut shop = old.shop().client_tls(old.trusted()).start().await;
    let ann = shop.user("acme", "ann");
    create(&ann, "A1", 1).await.ok();
    assert!(!is_served(&shop, None).await && !is_served(&shop, Some(new.trusted())).await);

    let (certificate, key) = new.issue();
    shop.write("server.pem", certificate);
    assert!(shop.reload().await.unwrap_err().contains("server.key"));
    assert!(is_served(&shop, Some(old.trusted())).await);
    shop.write("server.key", key);
    shop.reload().await.unwrap();
    assert!(is_served(&shop, Some(new.trusted())).await && !is_served(&shop, Some(old.trusted())).await);
    get(&ann, "A1").await.ok();
}

#[tokio::test]
async fn mutual_tls_admits_only_clients_of_its_authority() {
    let (servers, clients) = (Authority::random(), Authority::random());
    let setup = servers.shop().config("listen.tls.client_ca = 'clients.pem'").file("clients.pem", clients.pem());
    let shop = setup.client_tls(servers.trusted().identity(clients.identity())).start().await;
    create(&shop.user("acme", "ann"), "A1", 1).await.ok();
    get(&shop.anonymous(), "A1").await.refused("BAD_TOKEN");
    assert!(!is_served(&shop, Some(servers.trusted())).await);
    assert!(!is_served(&shop, Some(servers.trusted().identity(servers.identity()))).await);

    let (certificate, key) = clients.issue();
    let mut call = leadkey();
    call.args(["call", "GetProduct", r#"{"sku": "A1"}"#, "--address", shop.listening("grpc")]);
    call.env("LEADKEY_TOKEN", shop.issuer.sign(json!({"tenant_id": "acme"})));
    for (option, pem) in [("ca", servers.pem()), ("certificate", certificate), ("key", key)] {
        call.arg(format!("--{option}")).arg(shop.write(option, pem));
    }
    assert!(run(&mut call).ok().contains("Anvil"));
}

#[test]
fn an_unusable_certificate_is_named() {
    let deployment = Authority::random().shop().file("server.pem", "not a certificate").deploy();
    deployment.run(&["serve"]).failed(&["server.pem", "no PEM certificate"]);
}
