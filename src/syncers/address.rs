//! The address that we reserve when the user names none.

use serde_json::json;

use crate::model::{ADDRESS_TO_RESERVE, Front, Goal, Json, Kind, Live, Phase, Role, Wanted};

pub static KIND: Kind =
    Kind { supports: &[Role::HTTP_RULE.collection], ..Kind::new(Role::ADDRESS.collection, "address", &[]) };

pub fn want(front: &Front, live: &Live, wanted: &mut Wanted) {
    let is_in_use = live.our(Role::ADDRESS).is_some_and(|(_, address)| address.text("address") == front.ip);
    if is_in_use || front.ip == ADDRESS_TO_RESERVE {
        let defaults =
            json!({"description": live.balancer.description(Role::ADDRESS), "networkTier": "PREMIUM"});
        wanted
            .goals
            .push(Goal::new(&KIND, live.link_for(Role::ADDRESS), defaults).stage(Phase::Build, json!({})));
    }
}
