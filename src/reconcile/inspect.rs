//! Reads for the commands that only look.

use std::collections::BTreeSet;

use futures::future::join_all;

use super::Session;
use super::reader::{
    self, BACK, FRONT, Reader, file_firewalls, file_listings, file_readings, file_target_pools, file_uses,
    only_if,
};
use crate::cluster::Needs;
use crate::model::{Backend, Link, Parts, Problems, Report, ResourceType, Snapshot, extend_new};

impl Session {
    /// The balancer's own resources and certificates; and, if a cluster may be on its way out, who else uses its groups.
    pub async fn inspect(&self) -> Result<Snapshot, Problems> {
        let mut report = Report::default();
        let running = self.running_operations().await;
        let mut snapshot = Snapshot { running, ..self.own_resources().await? };
        let needs_uses = !self.clusters.is_empty() || !snapshot.current.backends().all(Backend::has_capacity);
        let reader = self.reader();
        let (uses, pools, clusters) = tokio::join!(
            only_if(needs_uses, reader.uses()),
            only_if(needs_uses, reader.target_pools()),
            self.read_clusters(|_| true, Needs::Identity, &mut report)
        );
        snapshot.clusters = clusters;
        file_target_pools(&mut snapshot, pools);
        let unread_uses = uses.and_then(|uses| file_uses(&mut snapshot, uses).err());
        self.log.warn_all(unread_uses.into_iter().chain(report.errors));
        Ok(snapshot)
    }

    /// As `routed`, but it fails if a backend service cannot be read.
    pub async fn all_routed(&self) -> Result<Snapshot, Problems> {
        let snapshot = self.routed().await?;
        if snapshot.unreadable.is_empty() {
            Ok(snapshot)
        } else {
            Err(Problems(snapshot.unreadable.into_values().collect()))
        }
    }

    /// Only who uses which groups and VMs, in the whole project.
    pub async fn users_of_groups(&self) -> Snapshot {
        let (reader, mut snapshot) = (self.reader(), Snapshot::new(self.balancer.clone(), Parts::default()));
        let (uses, pools) = tokio::join!(reader.uses(), reader.target_pools());
        file_target_pools(&mut snapshot, Some(pools));
        self.log.warn_all(file_uses(&mut snapshot, uses).err());
        snapshot
    }

    /// All its backend services and forwarding rules, which are what has a scheme, and its URL map.
    pub async fn with_stages(&self) -> Result<Snapshot, Problems> {
        let (mut snapshot, mut report) =
            (Snapshot::new(self.balancer.clone(), Parts::default()), Report::default());
        file_listings(&mut snapshot, self.reader().collections(&BACK).await, &mut report);
        report.check()?;
        snapshot.read_at = jiff::Timestamp::now();
        snapshot.parse();
        snapshot.check_attribution()?;
        Ok(snapshot)
    }

    /// Every layer from the address to the Pods. What could not be read is in the report, and the rest is still of use.
    pub async fn examine(&self, report: &mut Report) -> Result<Snapshot, Problems> {
        let reader = self.reader();
        let mut snapshot = self.own_resources().await?;
        let services =
            snapshot.current.services.values().map(|service| service.target.service.clone()).collect();
        snapshot.clusters = self.read_clusters(|_| true, Needs::Services(&services), report).await;

        let groups = snapshot.current.backends().filter(|backend| !backend.is_neg());
        let groups: BTreeSet<Link> = groups.map(|backend| backend.group.clone()).collect();
        let checks = snapshot
            .ours(&snapshot.backend_services, ResourceType::BACKEND_SERVICE)
            .flat_map(|(_, found)| &found.health_checks);
        let by_name: BTreeSet<Link> =
            checks.filter(|link| !snapshot.has(link)).chain(&groups).cloned().collect();
        let (named, members, vms) = tokio::join!(
            reader.each(by_name),
            reader.members_of(groups),
            join_all(snapshot.clusters.iter().map(|cluster| reader.sample_vm(cluster)))
        );
        file_readings(&mut snapshot, named);
        // A cluster record remembers the network and tag, so a VM that may not be read is no fault.
        file_listings(&mut snapshot, vms, &mut Report::default());
        snapshot.group_members = members.into_iter().filter_map(|members| report.take(members)).collect();
        if !self.skip_firewall {
            let hosts = reader::networks(&snapshot).into_iter().map(|network| network.project.clone());
            let projects = hosts.chain([reader.project.to_owned()]);
            file_firewalls(&mut snapshot, reader.firewalls(projects.collect(), None).await);
        }
        let unread = snapshot.unreadable.values().chain(snapshot.unreadable_firewalls.values());
        extend_new(&mut report.errors, unread.cloned());
        Ok(snapshot)
    }

    pub(super) fn reader(&self) -> Reader<'_> {
        Reader { google: &self.google, project: &self.balancer.project }
    }

    async fn own_resources(&self) -> Result<Snapshot, Problems> {
        let snapshot = self.read_own_resources().await?;
        self.log.warn_all(
            snapshot.current.status.check_format().err().into_iter().chain(snapshot.unfinished_changes()),
        );
        Ok(snapshot)
    }

    /// Fails where `inspect` would.
    pub async fn read_own_resources(&self) -> Result<Snapshot, Problems> {
        let (reader, mut report) = (self.reader(), Report::default());
        let mut snapshot = Snapshot::new(self.balancer.clone(), Parts { frontend: true, ..Parts::default() });
        file_listings(&mut snapshot, reader.collections(&[BACK, FRONT].concat()).await, &mut report);
        report.check()?;
        let pre_shared = snapshot.attached_certificates().into_iter().filter(|link| !snapshot.has(link));
        let certificates = reader.each(pre_shared.collect()).await;
        file_readings(&mut snapshot, certificates);
        snapshot.parse();
        snapshot.check_attribution()?;
        Ok(snapshot)
    }
}
