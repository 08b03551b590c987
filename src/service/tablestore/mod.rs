//! Alibaba Tablestore's protocol. It only translates: each request becomes commands, which are
//! authorized and run as any other. `docs/tablestore.md` lists where it differs from the real service.

mod envelope;
mod fault;
mod filter;
mod layout;
mod read;
mod rows;
mod search;
mod sql;
mod sql_result;
mod stream;
mod tables;
mod transaction;
mod wire;
mod write;

use bytes::Bytes;
use http::{Response, StatusCode};

pub use self::envelope::Seal;
pub use self::envelope::{authenticate, conclude, is_tablestore};
pub use self::fault::render as render_fault;
use self::fault::{PROTOBUF, fault, unsupported};
pub use self::transaction::Locks;
use self::wire::{decode, encode};
use self::write::Kind;
use super::front::Admitted;
use super::{Service, respond};
use crate::auth::Grant;
use crate::kv::Store;
use crate::model::Result;
use crate::model::command::{Command, TransactionStep};
use crate::model::reply::Reply;
use crate::model::runtime::boxed;
use crate::table::Sink;

const BODY_BYTES: usize = 5 << 20;

/// One request.
struct Call<'a, S: Store> {
    service: &'a Service<S>,
    request: &'a Admitted,
    grant: Grant<'a>,
}

impl<S: Store> Service<S> {
    pub(super) async fn speak_tablestore(&self, request: &Admitted, body: Bytes) -> Result<Response<Bytes>> {
        let (call, path) = (
            Call { service: self, request, grant: self.grant(&request.credential)? },
            request.head.uri.path(),
        );
        call.answer(path.rsplit('/').next().unwrap_or_default(), &body)
            .await
            .map(|body| respond(StatusCode::OK, PROTOBUF, body))
    }
}

impl<S: Store> Call<'_, S> {
    async fn answer(&self, operation: &str, body: &Bytes) -> Result<Bytes> {
        if body.len() > BODY_BYTES {
            return Err(fault("OTSRequestBodyTooLarge", "The size of POST data is too large."));
        }
        envelope::check_digest(&self.request.head, body)?;
        macro_rules! answer {
            ($method:ident $(, $more:expr)?) => { encode(&boxed(self.$method(decode(body)? $(, $more)?)).await?) };
        }
        Ok(match operation {
            "GetRow" => answer!(get_row),
            "BatchGetRow" => answer!(get_rows),
            "GetRange" => answer!(get_range),
            "PutRow" => answer!(write_row, Kind::Put),
            "UpdateRow" => answer!(write_row, Kind::Update),
            "DeleteRow" => answer!(write_row, Kind::Delete),
            "BatchWriteRow" => answer!(write_rows),
            "StartLocalTransaction" => answer!(start_transaction),
            "CommitTransaction" => answer!(end_transaction, TransactionStep::Commit),
            "AbortTransaction" => answer!(end_transaction, TransactionStep::Abort),
            "CreateTable" => answer!(create_table),
            "ListTable" => answer!(list_tables),
            "DescribeTable" => answer!(describe_table),
            "UpdateTable" => answer!(update_table),
            "DeleteTable" => answer!(delete_table),
            "CreateIndex" => answer!(create_index),
            "DropIndex" => answer!(drop_index),
            "ComputeSplitPointsBySize" => answer!(split_points),
            "CreateSearchIndex" => answer!(create_search_index),
            "ListSearchIndex" => answer!(list_search_indexes),
            "DescribeSearchIndex" => answer!(describe_search_index),
            "UpdateSearchIndex" => answer!(update_search_index),
            "DeleteSearchIndex" => answer!(delete_search_index),
            "Search" => answer!(search),
            "ComputeSplits" => answer!(compute_splits),
            "ParallelScan" => answer!(parallel_scan),
            "SQLQuery" => answer!(sql),
            "ListStream" => answer!(list_streams),
            "DescribeStream" => answer!(describe_stream),
            "GetShardIterator" => answer!(shard_iterator),
            "GetStreamRecord" => answer!(stream_records),
            _ => return Err(unsupported(operation)),
        })
    }

    async fn run(&self, command: Command, sink: &mut dyn Sink) -> Result<Reply> {
        self.service.run(&self.grant, command, sink).await
    }

    /// By the tables' clock.
    fn now(&self) -> i64 {
        self.service.engine.runtime.now()
    }
}
