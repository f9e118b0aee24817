//! One forwarding rule for each address and port.

use serde_json::json;

use super::switching_phase;
use crate::model::{
    ADDRESS_TO_RESERVE, Change, Compare, Field, Front, Goal, Json, Kind, Live, Problem, Role, Wanted,
};

pub static KIND: Kind = Kind::new(
    Role::HTTP_RULE.collection,
    "forwarding rule",
    &[
        Field("IPAddress", Compare::Value, Change::Replace),
        Field("target", Compare::Value, Change::Call("setTarget")),
    ],
);

pub fn want(front: &Front, live: &Live, wanted: &mut Wanted) {
    let http = (Role::HTTP_PROXY, 80, [Role::HTTP_RULE, Role::HTTP_RULE_V6]);
    let https = (Role::HTTPS_PROXY, 443, [Role::HTTPS_RULE, Role::HTTPS_RULE_V6]);
    let listeners = [front.allow_http.then_some(http), (!front.certificates.is_empty()).then_some(https)];
    for (proxy, port, roles) in listeners.into_iter().flatten() {
        for (role, ip) in roles.into_iter().zip([&front.ip].into_iter().chain(&front.ipv6)) {
            let link = live.link_for(role);
            let old_ip = live.get(&link).map(|rule| rule.text("IPAddress"));
            if let Some(old_ip) = old_ip.filter(|old_ip| old_ip != ip) {
                wanted.outages.push(Problem::new(format!(
                    "the address would change from {old_ip} to {ip}; clients of the old one get no answer"
                )));
            }
            let defaults = json!({
                "description": live.balancer.description(role),
                "IPProtocol": "TCP",
                "portRange": format!("{port}-{port}"),
                "loadBalancingScheme": live.scheme_of(role),
                "networkTier": "PREMIUM",
            });
            let fields = json!({"IPAddress": ip, "target": live.link_for(proxy)});
            let mut goal =
                Goal::new(&KIND, link, defaults).stage(switching_phase(old_ip.is_some(), live), fields);
            goal.awaits = (ip == ADDRESS_TO_RESERVE).then_some("the address");
            wanted.goals.push(goal);
        }
    }
}
