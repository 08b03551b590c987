//! Matches requests against CORS rules, as Azure does. CORS only tells a browser what a page may
//! read: it is the token that guards the data.

use crate::model::access::CorsRule;

/// The first rule for this origin and method decides. No later one is tried if its headers do not fit.
pub fn rule_for<'a>(rules: &'a [CorsRule], origin: &str, method: &str) -> Option<&'a CorsRule> {
    let is_allowed = |pattern: &String| match pattern.split_once("*.") {
        Some((scheme, domain)) => origin
            .strip_prefix(scheme)
            .and_then(|host| host.strip_suffix(domain))
            .is_some_and(|it| it.ends_with('.')),
        None => pattern == "*" || pattern == origin,
    };
    rules
        .iter()
        .find(|rule| rule.origins.iter().any(is_allowed) && rule.methods.iter().any(|it| it == method))
}

/// A pattern is a header's name, or the start of one and `*`.
pub fn is_listed(patterns: &[String], header: &str) -> bool {
    patterns.iter().any(|pattern| match pattern.strip_suffix('*') {
        Some(start) => header.get(..start.len()).is_some_and(|own| own.eq_ignore_ascii_case(start)),
        None => pattern.eq_ignore_ascii_case(header),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_takes_subdomains_and_no_lookalike() {
        let rules = [CorsRule::admitting(vec!["https://*.example.com".into(), "http://a.test:1".into()])];
        let allowed = ["https://a.example.com", "https://a.b.example.com", "http://a.test:1"];
        let refused = [
            "https://example.com",
            "https://badexample.com",
            "http://a.example.com",
            "https://a.example.com.test",
            "http://a.test",
            "null",
        ];
        assert!(allowed.iter().all(|origin| rule_for(&rules, origin, "POST").is_some()));
        assert!(refused.iter().all(|origin| rule_for(&rules, origin, "POST").is_none()));
    }
}
