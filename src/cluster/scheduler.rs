//! Ballista's scheduler, able to read plans that call varve's functions.

use std::sync::Arc;

use ballista_scheduler::cluster::BallistaCluster;
use ballista_scheduler::config::SchedulerConfig;
use ballista_scheduler::scheduler_process::{create_scheduler, start_grpc_service_with_listener};
use datafusion_proto::protobuf::{LogicalPlanNode, PhysicalPlanNode};
use tokio::net::TcpListener;

use super::{MAX_MESSAGE_BYTES, failed, session};
use crate::error::Result;

/// Serves until the process ends. Executors reach it as `host`. One that has been silent for `timeout_seconds`
/// counts as lost, and running jobs fail that long after the last one is lost.
pub async fn run_scheduler(listener: TcpListener, host: String, timeout_seconds: u64) -> Result<()> {
    let config = SchedulerConfig {
        external_host: host,
        bind_port: listener.local_addr()?.port(),
        executor_timeout_seconds: timeout_seconds,
        no_executors_grace_period_seconds: timeout_seconds,
        expire_dead_executor_interval_seconds: 1,
        grpc_server_max_decoding_message_size: MAX_MESSAGE_BYTES,
        grpc_server_max_encoding_message_size: MAX_MESSAGE_BYTES,
        grpc_client_max_message_size: MAX_MESSAGE_BYTES,
        override_session_builder: Some(Arc::new(session)),
        ..SchedulerConfig::default()
    };
    let cluster = BallistaCluster::new_from_config(&config).await.map_err(failed)?;
    let scheduler = create_scheduler::<LogicalPlanNode, PhysicalPlanNode>(cluster, Arc::new(config)).await;
    start_grpc_service_with_listener(listener, scheduler.map_err(failed)?).await.map_err(failed)
}
