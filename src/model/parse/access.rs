//! Stored policies and CORS rules.

use super::Input;
use crate::bail;
use crate::model::access::{CorsRule, Policy};
use crate::model::error::quoted;
use crate::model::{Result, limits};

/// `{ name: { permissions, startsOn, expiresOn } }`
pub fn policies(input: Input<'_>) -> Result<Vec<Policy>> {
    let policy = |(name, terms): (&str, Input<'_>)| {
        let terms = terms.named("a policy").options(&["permissions", "startsOn", "expiresOn"])?;
        Ok(Policy {
            name: name.to_owned(),
            permissions: terms.parse("permissions", Input::string)?,
            starts_on: terms.parse("startsOn", Input::time)?,
            expires_on: terms.parse("expiresOn", Input::time)?,
        })
    };
    let policies = input.entries()?.map(policy).collect::<Result<Vec<_>>>()?;
    check_policies(&policies).map(|()| policies)
}

pub fn check_policies(policies: &[Policy]) -> Result<()> {
    if policies.len() > limits::POLICIES {
        bail!(LimitExceeded, "a table has at most {} policies", limits::POLICIES);
    }
    for (at, Policy { name, permissions, .. }) in policies.iter().enumerate() {
        if !(1..=64).contains(&name.chars().count()) || policies[..at].iter().any(|other| other.name == *name)
        {
            bail!(
                InvalidArgument,
                "a policy needs a name of its own of 1 to 64 characters, not {}",
                quoted(name)
            );
        }
        if permissions
            .as_ref()
            .is_some_and(|all| all.len() > 4 || !all.chars().all(|each| "raud".contains(each)))
        {
            bail!(
                InvalidArgument,
                "the permissions of policy {} must be some of r, a, u and d",
                quoted(name)
            );
        }
    }
    Ok(())
}

pub fn cors(input: Input<'_>) -> Result<Vec<CorsRule>> {
    let rules = input.list(|rule| {
        let options = ["origins", "methods", "headers", "exposedHeaders", "maxAgeSeconds"];
        let rule = rule.named("a rule").options(&options)?;
        let list = |name| rule.parse(name, |names| names.list(Input::string));
        let age = rule.parse("maxAgeSeconds", |seconds| Ok(seconds.integer(0..=i32::MAX.into())? as u32))?;
        let usual = CorsRule::admitting(rule.required("origins").list(|each| origin(each.str()?))?);
        Ok(CorsRule {
            methods: list("methods")?.unwrap_or(usual.methods),
            headers: list("headers")?.unwrap_or(usual.headers),
            exposed_headers: list("exposedHeaders")?.unwrap_or(usual.exposed_headers),
            max_age_seconds: age.unwrap_or(usual.max_age_seconds),
            origins: usual.origins,
        })
    })?;
    check_cors(&rules).map(|()| rules)
}

pub fn check_cors(rules: &[CorsRule]) -> Result<()> {
    if rules.len() > limits::CORS_RULES {
        bail!(LimitExceeded, "there can be at most {} CORS rules", limits::CORS_RULES);
    }
    for CorsRule { origins, methods, headers, exposed_headers, .. } in rules {
        let is_short = |list: &&Vec<String>| {
            let prefixes = list.iter().filter(|item| item.len() > 1 && item.ends_with('*')).count();
            prefixes <= 2 && list.len() - prefixes <= 64 && list.iter().all(|item| item.len() <= 256)
        };
        if ![origins, methods, headers, exposed_headers].iter().all(is_short) {
            bail!(
                LimitExceeded,
                "a list in a CORS rule has at most 64 items and 2 prefixes, of 256 characters each"
            );
        }
        if origins.is_empty() || methods.is_empty() {
            bail!(InvalidArgument, "a CORS rule needs an origin and a method");
        }
        if let Some(method) = methods.iter().find(|method| !CorsRule::METHODS.contains(&method.as_str())) {
            bail!(InvalidArgument, "{} is not one of {}", quoted(method), CorsRule::METHODS.join(", "));
        }
    }
    Ok(())
}

/// A browser sends no path and no capitals, so a rule that had either would silently never match.
pub fn origin(text: &str) -> Result<String> {
    let origin = text.trim().trim_end_matches('/').to_ascii_lowercase();
    match origin.split_once("://") {
        _ if origin == "*" => Ok(origin),
        Some((scheme, host)) if !host.is_empty() && !host.contains(['/', ',', ' ']) => {
            let usual_port = if scheme == "https" { ":443" } else { ":80" };
            Ok(origin.strip_suffix(usual_port).unwrap_or(&origin).to_owned())
        }
        _ => bail!(InvalidArgument, "{} is not an origin such as https://app.example.com", quoted(text)),
    }
}
