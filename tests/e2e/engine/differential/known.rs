use super::Difference;
pub type Explain = fn(&Difference<'_>) -> Option<&'static str>;
pub fn dynoxide(_: &Difference<'_>) -> Option<&'static str> {
    None
}
pub fn moto(_: &Difference<'_>) -> Option<&'static str> {
    None
}
