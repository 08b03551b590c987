//! Runs a program for as often as it takes to have its subqueries answered. See [`Context`].

use std::cell::RefCell;

use hashbrown::HashMap;

use super::memory::unpack;
use super::{Lease, Pass, Run};
use crate::bail;
use crate::kv::{CONTINUE, Flow, STOP, Snapshot};
use crate::model::Result;
use crate::model::runtime::{Task, boxed};
use crate::model::value::Value;
use crate::sql::expression::{Answer, Context, Query};
use crate::sql::plan::Program;
use crate::sql::syntax::Question;

/// With a limit, few answers may do. Each pass asks for four times as many, so all passes take linear time.
const FIRST_PATIENCE: usize = 64;

/// Takes a program's rows.
pub trait Consumer {
    fn take(&mut self, row: &[Value<'_>]) -> Result<Flow>;
    /// Drops all that was taken so far.
    fn restart(&mut self);
}

struct Answering<'a> {
    question: Question,
    answer: Answer,
    rows: usize,
    lease: Lease<'a>,
}

impl Consumer for Answering<'_> {
    fn take(&mut self, row: &[Value<'_>]) -> Result<Flow> {
        self.rows += 1;
        match self.question {
            Question::Contains => self.lease.grow(self.answer.all.add(row[0])).and(CONTINUE),
            Question::Value if self.rows > 1 => {
                bail!(InvalidSql, "a subquery that stands for one value has more than one row")
            }
            Question::Value => self.lease.grow(self.answer.first.insert(row[0].into()).0.len()).and(CONTINUE),
            Question::Exists => {
                self.answer.first = Some(Value::Null.into());
                STOP
            }
        }
    }

    fn restart(&mut self) {
        (self.answer, self.rows) = Default::default();
        self.lease.clear();
    }
}

impl<S: Snapshot> Run<'_, S> {
    pub fn program<'r>(
        &'r self,
        program: &'r Program,
        outer: &'r [Value<'r>],
        consumer: &'r mut dyn Consumer,
    ) -> Task<'r, Result<()>> {
        boxed(async move {
            let independent =
                program.subqueries.iter().enumerate().filter(|(_, subquery)| !subquery.is_correlated);
            let mut missing: Vec<Query> = independent.map(|(number, _)| (number, Vec::new())).collect();
            let (mut answers, mut leases, mut patience) = (HashMap::new(), Vec::new(), FIRST_PATIENCE);
            loop {
                for query in missing {
                    let (subquery, lease) = (&program.subqueries[query.0], self.memory.lease("a subquery"));
                    let mut answering =
                        Answering { question: subquery.question, answer: Answer::default(), rows: 0, lease };
                    self.program(&subquery.program, &unpack(&query.1).collect::<Vec<_>>(), &mut answering)
                        .await?;
                    answering.lease.grow(query.1.len() + 200)?;
                    answers.insert(query, answering.answer);
                    leases.push(answering.lease);
                    self.budget.spend().await?;
                }
                let context = Context {
                    parameters: self.parameters,
                    outer,
                    answers: &answers,
                    missing: RefCell::default(),
                    scores: self.scores,
                    work: Default::default(),
                };
                let pass = Pass { run: self, context: &context, patience, hashed: RefCell::default() };
                let outcome = pass.rows(&program.root, &mut |row| consumer.take(row)).await;
                missing = context.missing.take().into_iter().collect();
                if missing.is_empty() {
                    return outcome.map(drop);
                }
                patience = patience.saturating_mul(4);
                consumer.restart();
            }
        })
    }
}
