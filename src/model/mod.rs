//! The types that the other modules share. Nothing here does I/O.

mod all_balancers;
mod assumed_service;
mod attribution;
mod backend;
mod backend_service;
mod compact_json;
pub mod compute;
mod config;
mod credentials;
mod dns;
mod environment;
mod facts;
mod filters;
mod frontend;
mod gateway;
mod gke_ingress;
mod health;
mod ingress;
mod json;
mod kind;
mod link;
mod load_balancer;
mod moves;
mod names;
mod node_network;
mod object_names;
mod opening;
mod operation;
mod parse;
mod ports;
mod problem;
mod reads;
mod route_match;
mod routes;
mod scheme;
mod service;
mod snapshot;
mod source;
mod split;
mod step;
mod stored;
mod tables;
mod takeover;
mod text;
mod unfinished;
mod withheld;
mod words;

pub use all_balancers::{AllBalancers, NamedCluster};
pub use backend::{
    Backend, Balancing, ENDPOINT_GROUPS, INSTANCE_GROUPS, NodeTags, RATE, Rate, UNLIMITED_RATE, UTILIZATION,
    drained_clusters, groups_of, highest_capacity, percent, serving_clusters,
};
pub use backend_service::{BackendKind, BackendService, IapClient};
pub use compact_json::{CompactJson, RawResource};
pub use config::{
    BackendConfig, COMPARED_SERVICE_FIELDS, Configs, DeclaredPort, DeclaredSecret, DeclaredService,
    FrontendConfig, HealthSettings, Iap, ManagedCertificate, Manifest, OAuthClient, PortSettings, Protocol,
    Secret, ServiceSpec,
};
pub use credentials::{hidden, hide_credentials, may_be_credential};
pub use dns::DnsState;
pub use environment::Environment;
pub use facts::{
    BALANCER_ANNOTATION, ClusterFacts, ClusterWrite, GkeNetwork, INGRESS_CLASS, Node, OUR_ANNOTATION_PREFIX,
    is_autopilot_vm,
};
pub use filters::{
    AddedHeader, CorsPolicy, Filters, HEADER_ACTION, HeaderAction, Mirror, RetryPolicy, UrlRewrite,
};
pub use frontend::{
    Certificate, CertificateRole, Frontend, GKE_CERTIFICATE_PREFIX, Late, Listener, RENEWAL_OVERDUE, Renewal,
    names_cover,
};
pub use gateway::{
    BackendRef, Gateway, GatewayPort, HttpMatch, HttpPath, HttpRule, PathChange, Policies, ValueMatch,
};
pub use gke_ingress::{
    FREEZE_ANNOTATION, FREEZE_ERROR, FREEZE_VALUE, GKE_FINALIZERS, GLOBAL_ADDRESS_ANNOTATION, GkeBalancer,
    IngressEdit, IngressMetadata, STATUS_ANNOTATION_PREFIX, gke_ingress_of, gke_service_of,
};
pub use health::{Health, HealthReadings, NOT_HEALTHY, all_unreadable};
pub use ingress::{AddressRef, Ingress, ObjectName, PathType, Port, Route, ServicePortRef, Tls};
pub use json::Json;
pub use kind::{Change, Compare, Field, Kind};
pub use link::{Link, Scope, is_resource_name};
pub use load_balancer::{Capacities, ClusterObjects, LoadBalancer, Setting};
pub use moves::Move;
pub use names::{
    Balancer, GOOGLE_RANGES, GROUP_PATTERN, NAME_PATTERN, NODE_PORTS, OUR_GROUP_DESCRIPTION, ResourceType,
    gke_neg_prefix, gke_port_name, is_import, is_named_by_mci, is_named_for, matcher_name, owner_of,
    previous_check, sha256_hex, short_hash, target_of,
};
pub use node_network::{FIREWALL_PATTERN, NodeNetwork, is_gke_tag, is_named_after, is_routes_based};
pub use object_names::{is_dns_label, is_dns_subdomain};
pub use opening::{ManualRule, Opening, new_rule_link};
pub use operation::Operation;
pub use problem::{Problem, Problems, Report, SUPERSEDED, extend_new};
pub use reads::{ClusterReads, Parts, Reads};
pub use route_match::{HEADER_MATCHES, Match, PathMatch};
pub use routes::{
    HIGHEST_WEIGHT, MOST_WEIGHTED_SERVICES, OTHER_HOSTS_MATCHER, Redirect, RouteAction, RouteTable, Rule,
    Rules, WARM_UP_HOST, Weighted, reduce_weights,
};
pub use scheme::{Scheme, SchemeChange, SchemeStage, StageMoves, TIME_TO_GO_BACK};
pub use service::{
    NEG_ANNOTATION, NEG_USERS_ANNOTATION, NegStatus, Probe, Service, ServicePort, neg_annotation_line,
};
pub use snapshot::{GroupUse, Snapshot, description_of, parse_resource};
pub use source::{Source, TlsSecret};
pub use split::{PREVIEW_HEADER, Purpose, Split, describe_share};
pub use step::{
    Action, ComputeAction, ComputeWrite, FieldChange, Goal, HealthWait, HealthWatch, Phase, SHORTEST_GRACE,
    Step, Task, Timeouts, Verb, Wait, Wanted, without_nulls,
};
pub use stored::{ClusterRecord, GatewayRecord, Migration, Status, check_description};
pub use takeover::{TakenRule, Takeover, TakeoverStage, takeover_command};
pub use text::decode_text;
pub use withheld::{Placeholders, is_withheld};
pub use words::{counted, kubecontexts_word, listed, shell_word, short_duration};
