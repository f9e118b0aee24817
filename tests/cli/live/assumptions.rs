//! What Google does not document. `make docs` writes `docs/assumptions.md` from this list.

use Part::{Controller, Routing, Scheme, Takeover, Writes};
use Test::{In, OnlyIf};

/// The file that settles an assumption.
#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Writes,
    Routing,
    Scheme,
    Controller,
    Takeover,
}

#[derive(Clone, Copy)]
pub enum Test {
    In(Part),
    /// With the condition.
    OnlyIf(Part, &'static str),
    /// With the reason why there is none.
    None(&'static str),
}

pub struct Assumption {
    pub id: &'static str,
    /// What the simulator does unless a switch says otherwise.
    pub claim: &'static str,
    pub if_wrong: &'static str,
    pub is_relied_on: bool,
    pub test: Test,
}

const fn relied_on(id: &'static str, claim: &'static str, if_wrong: &'static str, test: Test) -> Assumption {
    Assumption { id, claim, if_wrong, is_relied_on: true, test }
}

const fn either_way(id: &'static str, claim: &'static str, if_wrong: &'static str, test: Test) -> Assumption {
    Assumption { id, claim, if_wrong, is_relied_on: false, test }
}

const TWO_NETWORKS: Test = OnlyIf(Writes, "the clusters are in different VPC networks");

pub const ASSUMPTIONS: &[Assumption] = &[
    relied_on(
        "settle",
        "A change reaches every proxy within two minutes of its operation's end. The test sees only the proxies near you",
        "Requests can fail when `mci` removes what the old routes used. Raise `--settle`",
        In(Routing),
    ),
    relied_on(
        "preferred-fails-over",
        "`PREFERRED` backends that fail their health check give way to the others",
        "If the new cluster fails while a migration is paused, its share fails until you drain it or go back",
        In(Routing),
    ),
    relied_on(
        "unlimited-rate",
        "A NEG takes a `maxRatePerEndpoint` of 1e8",
        "Google refuses backend services that have NEGs. Pass `--max-rate`",
        In(Writes),
    ),
    relied_on(
        "description-length",
        "A description holds 2,048 characters",
        "Google refuses the status of a takeover, or of a balancer with many clusters or long names, and the command fails",
        In(Writes),
    ),
    relied_on(
        "two-networks",
        "One backend service takes backends from several VPC networks",
        "Google refuses to attach a cluster from another network",
        TWO_NETWORKS,
    ),
    relied_on(
        "premium-tier",
        "A global forwarding rule that asks for `PREMIUM` is accepted where the project's default tier is Standard",
        "`create` fails in such a project until its default tier is Premium",
        OnlyIf(Routing, "the project's default tier is Standard"),
    ),
    relied_on(
        "abort",
        "A route that aborts with 404 does so though its backend service has no backends",
        "On a managed balancer, requests that match no rule get another status, or Google refuses the URL map. Give the Ingress a `defaultBackend`",
        In(Routing),
    ),
    relied_on(
        "full-path-rewrite",
        "`pathPrefixRewrite` replaces a path that `fullPathMatch` matched",
        "A Gateway's path rewrite is refused, or sends the wrong path for a request to the prefix itself",
        In(Routing),
    ),
    relied_on(
        "template-rewrite",
        "`pathTemplateRewrite` may be a constant",
        "A Gateway's `ReplaceFullPath` under a prefix is refused, or sends the wrong path",
        In(Routing),
    ),
    relied_on(
        "freeze",
        "GKE's controller leaves the front end alone while an Ingress names both a global and a regional address",
        "`takeover` stops with `NOT_FROZEN` and puts the Ingress back. Move DNS instead",
        In(Controller),
    ),
    relied_on(
        "freeze-event",
        "The frozen controller says so in a Warning Event",
        "`takeover` has no proof, stops with `NOT_FROZEN` and puts the Ingress back",
        OnlyIf(Controller, "the freeze held"),
    ),
    relied_on(
        "release",
        "Once an Ingress loses its finalizer and its class in one write, GKE leaves its `k8s2-` forwarding rules alone",
        "After `takeover --finish`, GKE deletes the rules, and every request to that address fails until `create --force`",
        In(Controller),
    ),
    relied_on(
        "set-target",
        "No request fails while a forwarding rule is pointed at another proxy",
        "Some requests fail during `takeover` and `takeover --abort`",
        In(Takeover),
    ),
    relied_on(
        "v1-names",
        "GKE finds a front end with `k8s-fw-` names only by its URL map",
        "After `takeover --finish` of such an Ingress, GKE deletes the rules, and every request fails until `create --force`",
        Test::None("a new Ingress never gets such names"),
    ),
    relied_on(
        "shared-certificate",
        "One Google-managed certificate serves on two proxies at once, and soon on the second",
        "HTTPS fails after the switch of a takeover. A `--check` that uses HTTPS finds that first",
        Test::None("it needs a domain that points at the balancer"),
    ),
    relied_on(
        "hand-made-group",
        "GKE keeps a `k8s-ig` instance group filled that `mci` made",
        "New nodes get no traffic until `create --force` or `watch` adds them. NEGs avoid it",
        Test::None("it would add nodes to a cluster"),
    ),
    relied_on(
        "permissions",
        "The permissions that the manual lists for a custom role are enough",
        "A write is denied, and `mci` names the permission",
        Test::None("it would change IAM policies"),
    ),
    relied_on(
        "cors",
        "Google's `corsPolicy` behaves as the Gateway API's CORS filter does",
        "Browsers get other CORS headers than the HTTPRoute asks for",
        Test::None("the simulator has no CORS to check such a test against"),
    ),
    either_way(
        "cluster-deletion",
        "Deleting a cluster leaves the forwarding rules that were taken over from it",
        "`mci` never calls that cluster safe to delete while the rules have GKE's names",
        Test::None("it would delete a cluster"),
    ),
    either_way(
        "health-without-map",
        "A backend service is probed though no URL map names it",
        "After a minute, `mci` names it under the host `mci-warm-up.invalid`",
        In(Routing),
    ),
    either_way(
        "unprobed-endpoint",
        "`getHealth` leaves a working endpoint out until it is healthy",
        "`mci` waits in the same way for one that has no state or is unhealthy",
        In(Routing),
    ),
    either_way(
        "zero-weight",
        "A backend service at weight 0 is probed",
        "It has no health results until it gets a weight, which `migrate` allows for",
        In(Routing),
    ),
    either_way(
        "specific-host",
        "An exact host beats a wildcard that is listed first",
        "`mci` also lists the most specific host first",
        In(Routing),
    ),
    either_way(
        "default-port",
        "A managed balancer ignores `:80` in `Host`",
        "`mci` lists each exact host with its ports too",
        In(Routing),
    ),
    either_way(
        "wildcard-port",
        "A wildcard host rule may have a port",
        "`mci` writes no such rule",
        In(Writes),
    ),
    either_way(
        "ipv6-spelling",
        "An IPv6 address is spelt alike in the address and in its rule",
        "`mci` compares parsed addresses",
        In(Routing),
    ),
    either_way(
        "default-certificate",
        "A proxy's first certificate is served when none matches the host",
        "Clients that name no covered host get another of your certificates",
        Test::None("the simulator has no TLS to check such a test against"),
    ),
    either_way(
        "migrate-together",
        "A URL map's backend services may change scheme together",
        "`change-scheme` moves one at a time, which takes longer",
        In(Scheme),
    ),
    either_way(
        "rule-skips-states",
        "A forwarding rule with no bucket changes scheme in one step",
        "`change-scheme` takes it through every state",
        In(Scheme),
    ),
    either_way(
        "early-step",
        "A step between the schemes is accepted right after the one before",
        "`change-scheme` waits six minutes after each",
        In(Scheme),
    ),
    either_way(
        "percentage-cleared",
        "Leaving `TEST_BY_PERCENTAGE` clears the percentage",
        "`mci` sends `null` for it",
        In(Scheme),
    ),
    either_way(
        "state-cleared",
        "The change of scheme clears the migration state",
        "`mci` ignores the state of a managed resource",
        In(Scheme),
    ),
    either_way(
        "weights-on-classic-rule",
        "A URL map takes weights while its forwarding rule is still classic",
        "`mci` uses weights only once the rules are managed",
        In(Scheme),
    ),
    either_way(
        "empty-service",
        "A managed backend service with no backends needs no health check",
        "`mci` gives it one",
        In(Writes),
    ),
    either_way(
        "default-preference",
        "`preference: DEFAULT` is read back",
        "`mci` takes a missing preference for that",
        In(Writes),
    ),
    either_way(
        "kubemci-rate",
        "A NEG takes kubemci's rate of 1e14",
        "`mci` gives new backend services 1e8",
        In(Writes),
    ),
    either_way(
        "rate-kinds",
        "`maxRate` and `maxRatePerInstance` may share an instance group",
        "`mci` uses the kind that the group's other backend services have",
        In(Writes),
    ),
    either_way(
        "named-port",
        "A backend service may name a port that its instance group lacks",
        "`mci` adds the named port first",
        In(Writes),
    ),
    either_way(
        "max-utilization",
        "Google fills in `maxUtilization`",
        "`mci` compares only the fields that it sets",
        In(Writes),
    ),
    either_way(
        "unused-features",
        "A backend service shows IAP as off though nobody set it",
        "`mci` takes a missing setting for off",
        In(Writes),
    ),
    either_way(
        "backend-order",
        "Backends come back in an order of Google's own",
        "`mci` matches them by group",
        In(Writes),
    ),
    either_way(
        "list-order",
        "Custom headers come back in an order of Google's own",
        "`mci` compares them in any order",
        In(Writes),
    ),
    either_way(
        "domain-dot",
        "A managed certificate's domains come back with no final dot",
        "`mci` ignores the dot",
        In(Writes),
    ),
    either_way(
        "fingerprint",
        "A PATCH of a backend service needs its fingerprint",
        "`mci` always sends it",
        In(Writes),
    ),
    either_way(
        "health-check-patch",
        "A PATCH can change a health check's type",
        "`mci` uses PUT",
        In(Writes),
    ),
    either_way("iap-put", "A PUT without `iap` clears the OAuth client", "`mci` uses PATCH", In(Writes)),
    either_way(
        "firewall-network",
        "A firewall rule's network cannot be changed",
        "`mci` makes a rule for each network",
        TWO_NETWORKS,
    ),
    either_way(
        "map-size",
        "A classic URL map's 64 KB does not count the whole of each link",
        "`mci` warns of a map that is too large only with whole links, and Google then refuses it",
        In(Writes),
    ),
    either_way(
        "request-id",
        "A repeated `requestId` returns the first operation",
        "`mci` meets a conflict, and reads and plans again",
        In(Writes),
    ),
    either_way(
        "running-operation",
        "A write is answered before its operation is done",
        "`mci` also takes one that is done",
        In(Writes),
    ),
    either_way(
        "in-use",
        "Deleting a resource that is in use is refused at once",
        "`mci` reads the same refusal from the operation",
        In(Writes),
    ),
    either_way(
        "pending-insert",
        "A second insert of a name is refused as not ready while the first runs",
        "`mci` meets a conflict, and reads and plans again",
        Test::None("it depends on winning a race"),
    ),
    either_way(
        "partial-success",
        "Aggregated lists still take `returnPartialSuccess`",
        "`mci` lists without it, so a region that is down can fail a listing",
        In(Writes),
    ),
    either_way(
        "hidden-vms",
        "Reading an Autopilot node's VM gives 404",
        "`mci` treats 403 alike",
        OnlyIf(Writes, "a cluster is Autopilot"),
    ),
    either_way(
        "endpoints-answers",
        "Service Management answers 403 for a missing DNS name, and an undelete reports success",
        "`--endpoints-dns` also takes 404, and a failure that is reported for an undelete that worked",
        Test::None("Google keeps a deleted name, so the test could not clean up"),
    ),
];
