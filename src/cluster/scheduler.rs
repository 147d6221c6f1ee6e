//! Ballista's scheduler, able to read plans that call varve's functions.

use std::sync::Arc;

use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tokio::net::TcpListener;

use super::watch::Watch;
use super::{MAX_MESSAGE_BYTES, failed, session};
use crate::error::Result;

/// Serves until the process ends. Executors reach it as `host`. One that has been silent for `timeout_seconds`
/// counts as lost, and a job fails when it has waited that long with no executor.
pub async fn run_scheduler(listener: TcpListener, host: String, timeout_seconds: u64) -> Result<()> {
    let config = SchedulerConfig {
        external_host: host,
        bind_port: listener.local_addr()?.port(),
        executor_timeout_seconds: timeout_seconds,
        // No stage is rolled back: see `watch`.
        stage_max_failures: 1,
        expire_dead_executor_interval_seconds: 1,
        grpc_server_max_decoding_message_size: MAX_MESSAGE_BYTES,
        grpc_server_max_encoding_message_size: MAX_MESSAGE_BYTES,
        grpc_client_max_message_size: MAX_MESSAGE_BYTES,
        override_session_builder: Some(Arc::new(session)),
        ..SchedulerConfig::default()
    };
    let cluster = BallistaCluster::new_from_config(&config).await.map_err(failed)?;
    let watch = Arc::new(Watch::over(cluster.cluster_state()));
    let cluster = BallistaCluster::new(watch.clone(), cluster.job_state());
    let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, Arc::new(config));
    let scheduler = scheduler.await.map_err(failed)?;
    tokio::select! {
        ended = watch.run(scheduler.clone(), timeout_seconds) => ended.map_err(failed),
        ended = start_grpc_service_with_listener(listener, scheduler) => ended.map_err(failed),
    }
}
