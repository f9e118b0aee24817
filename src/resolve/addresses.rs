//! The addresses that the balancer listens on.

use std::net::IpAddr;

use crate::model::{ADDRESS_TO_RESERVE, AddressRef, Json, Live, Problem, Report, Role, Setting, shell_word};

/// The one that is named; else the one in use; else our own.
pub fn main(named: Option<&AddressRef>, live: &Live, report: &mut Report) -> String {
    if let Some(named) = named {
        return report.take(look_up(named, "", live)).unwrap_or_default();
    }
    let reserved = || live.our(Role::ADDRESS).map(|(_, address)| address.text("address").to_owned());
    let found =
        in_use([Role::HTTP_RULE, Role::HTTPS_RULE], live).or_else(reserved).filter(|ip| !ip.is_empty());
    found.unwrap_or_else(|| {
        let name = live.link_for(Role::ADDRESS);
        report.note(format!("No address is named, so mci reserves {name}; `mci delete` releases it. --static-ip names your own."));
        ADDRESS_TO_RESERVE.into()
    })
}

pub fn second(setting: &Setting<AddressRef>, main: &str, live: &Live, report: &mut Report) -> Option<String> {
    let named = match setting {
        Setting::AsFound => return in_use([Role::HTTP_RULE_V6, Role::HTTPS_RULE_V6], live),
        Setting::Off => return None,
        Setting::On(named) => named,
    };
    let ip = report.take(look_up(named, " --ip-version IPV6", live))?;
    if !ip.contains(':') || ip == main {
        let problem =
            Problem::new(format!("--static-ipv6 names {named} ({ip}), which is not a second, IPv6 address"));
        report.error(
            problem
                .hint("Reserve one with `gcloud compute addresses create NAME --global --ip-version IPV6`."),
        );
    }
    Some(ip)
}

fn in_use(roles: [Role; 2], live: &Live) -> Option<String> {
    roles.iter().find_map(|role| Some(live.our(*role)?.1.text("IPAddress").to_owned()))
}

fn look_up(named: &AddressRef, gcloud_flags: &str, live: &Live) -> Result<String, Problem> {
    let project = &live.balancer.project;
    let found = live.all(Role::ADDRESS.collection).find(|(link, address)| match named {
        AddressRef::Name(name) => link.name == *name,
        AddressRef::Url(url) => *link == url,
        AddressRef::Ip(ip) => address.text("address").parse::<IpAddr>().as_ref() == Ok(ip),
    });
    let Some((link, address)) = found else {
        let name = if let AddressRef::Name(name) = named { name } else { "NAME" };
        return Err(Problem::new(format!("the global address {named} is not reserved in project {project}")).hint(format!(
            "Reserve one with `gcloud compute addresses create {} --global{gcloud_flags} --project {}`. A regional address will not do.",
            shell_word(name),
            shell_word(project)
        )));
    };
    if address.text("addressType") == "INTERNAL" {
        return Err(Problem::new(format!(
            "the address {link} is internal; this balancer needs an external one"
        )));
    }
    match address.text("address") {
        "" => Err(Problem::new(format!("the address {link} is still being reserved"))
            .hint("Try again in a moment.")),
        ip => Ok(ip.to_owned()),
    }
}

pub fn check_free(ip: &str, port: u16, live: &Live, report: &mut Report) {
    if let Some(problem) = live.rivalry(ip, port).map(Problem::new) {
        report.error(problem.hint("Name another address, or remove that rule or the Ingress that made it."));
    }
}
