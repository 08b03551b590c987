//! The one place that says which commands a key or a token may run. `docs/access.md` has it as a table.

use super::credential::{Credential, Subject};
use crate::model::access::{Caller, Policy, Rights, require};
use crate::model::command::{
    ArchiveCall, Command, SchemaChange, SearchCall, TransactionStep, TunnelStep, WatchStep, Write,
};
use crate::model::error::quoted;
use crate::model::{Result, limits};
use crate::sql::{Call, Need};
use crate::table::is_same_name;
use crate::{bail, error};

/// What a credential allows at one moment.
pub struct Grant<'a> {
    subject: &'a Subject,
    permissions: String,
    pub expires_on: Option<i64>,
}

impl Credential {
    /// `policy` looks one up by its table and its name.
    pub fn grant(&self, policy: impl FnOnce(&str, &str) -> Option<Policy>, now: i64) -> Result<Grant<'_>> {
        let (subject, own) = (&self.subject, &self.terms);
        let stored = match subject {
            Subject::Key => {
                return Ok(Grant { subject, permissions: "rwdlacu".to_owned(), expires_on: None });
            }
            Subject::Table { name, .. } if !own.name.is_empty() => policy(name, &own.name)
                .ok_or_else(|| error!(Unauthenticated, "the token's policy has been revoked"))?,
            _ => Policy::default(),
        };
        let permissions = one_of(own.permissions.clone(), stored.permissions)?;
        let (Some(permissions), Some(expires_on)) = (permissions, one_of(own.expires_on, stored.expires_on)?)
        else {
            bail!(Unauthenticated, "the token has no permissions or no expiry, and no policy that has them");
        };
        match one_of(own.starts_on, stored.starts_on)? {
            Some(start) if now < start => bail!(Unauthenticated, "the token is not valid yet"),
            _ if now >= expires_on => bail!(Unauthenticated, "the token has expired"),
            _ => Ok(Grant { subject, permissions, expires_on: Some(expires_on) }),
        }
    }
}

fn one_of<T>(own: Option<T>, stored: Option<T>) -> Result<Option<T>> {
    if own.is_some() && stored.is_some() {
        bail!(InvalidArgument, "the token sets a term that its policy sets too");
    }
    Ok(own.or(stored))
}

impl Grant<'_> {
    pub fn caller(&self) -> Caller {
        let reach = if let Subject::Table { reach, .. } = self.subject { reach.clone() } else { None };
        Caller { reach, receipt: None, time_limit_millis: Some(limits::CALL_MILLIS) }
    }

    /// What may be done to the rows of `table`, within the [`Self::caller`]'s reach.
    pub fn rights(&self, table: &str) -> Result<Rights> {
        match self.subject {
            Subject::Table { name, .. } if !is_same_name(name, table) => {
                bail!(Forbidden, "the token is not for table {}", quoted(table))
            }
            Subject::Account { .. } => self.check_resource("o")?,
            _ => {}
        }
        Ok(Rights::of(&self.permissions))
    }

    /// Of the service (s), tables (c) or rows (o): any one of `types`.
    fn check_resource(&self, types: &str) -> Result<()> {
        let refusal = match self.subject {
            Subject::Key => return Ok(()),
            Subject::Account { resource_types } if resource_types.contains(|it| types.contains(it)) => {
                return Ok(());
            }
            Subject::Account { .. } => {
                error!(Forbidden, "this needs a token with the resource type {}", &types[..1])
            }
            Subject::Table { .. } => {
                bail!(Forbidden, "this needs a token for the account, not for one table")
            }
        };
        Err(refusal.known_as("AuthorizationResourceTypeMismatch"))
    }

    /// Needs any one of the resource `types`, and any one of the `letters`.
    pub fn check_account(&self, types: &str, letters: &str) -> Result<()> {
        self.check_resource(types)?;
        require(
            self.permissions.contains(|it| letters.contains(it)),
            &format!("this needs the permission {}", &letters[..1]),
        )
    }

    /// Sizes and traffic name partitions, so they need the right to read rows.
    pub fn check_stats(&self) -> Result<()> {
        self.check_account("s", "r").and(self.check_resource("o"))
    }

    fn check_key(&self) -> Result<()> {
        match self.subject {
            Subject::Key => Ok(()),
            _ => bail!(Forbidden, "stored policies and backups need the account's key"),
        }
    }

    fn check_write(&self, write: &Write) -> Result<()> {
        let rights = self.rights(&write.table)?;
        let mut operations = write.operations.iter().enumerate();
        operations
            .try_for_each(|(at, operation)| rights.check(operation).map_err(|error| write.blame(at, error)))
    }

    /// Refuses the command, or those of its writes that fail one by one.
    pub fn check(&self, command: &mut Command) -> Result<()> {
        match command {
            Command::Read { table, .. } | Command::Watch { step: WatchStep::Start { table, .. }, .. } => {
                self.rights(table)?.check_read()
            }
            Command::Search { table, call, .. } => {
                if *call == SearchCall::Status && self.caller().reach.is_some() {
                    bail!(
                        Forbidden,
                        "an index's status is of the whole table, and the token is for a range of it"
                    );
                }
                self.rights(table)?.check_read()
            }
            // The account's key may run any statement, which spares parsing it here.
            Command::Sql(_) if matches!(self.subject, Subject::Key) => Ok(()),
            Command::Sql(arguments) | Command::Watch { step: WatchStep::Statement(arguments), .. } => {
                self.check_call(&Call::parse(arguments)?)
            }
            Command::Write(write) => self.check_write(write),
            Command::WriteEach(writes) => {
                for slot in writes {
                    if let Ok(Err(refusal)) = slot.as_ref().map(|write| self.check_write(write)) {
                        *slot = Err(refusal);
                    }
                }
                Ok(())
            }
            Command::DeleteRange { table, .. } => {
                let rights = self.rights(table)?;
                require(rights.read && rights.delete, "deleting a range needs the permissions r and d")
            }
            Command::Transaction { table, step, .. } => match step {
                TransactionStep::Read(..) => self.rights(table)?.check_read(),
                TransactionStep::Write(write) => self.check_write(write),
                _ => self.rights(table).map(drop),
            },
            Command::Tunnel { table, step, .. } => {
                let rights = self.rights(table)?;
                if self.caller().reach.is_some() {
                    bail!(Forbidden, "a tunnel follows the whole table, and the token is for a range of it");
                }
                let may_move = rights.update || matches!(step, TunnelStep::Read { .. });
                rights.check_read().and(require(may_move, "a checkpoint needs the permission u"))
            }
            Command::Describe { table } => {
                self.rights(table).map(drop).or_else(|error| self.check_account("c", "rlw").or(Err(error)))
            }
            Command::ListTables => self.check_account("cs", "l"),
            Command::Stats | Command::Advise => self.check_stats(),
            Command::Cors => self.check_account("s", "r"),
            Command::Compact => self.check_account("s", "w"),
            Command::Policies { .. }
            | Command::Archive { call: ArchiveCall::Backup | ArchiveCall::Restore, .. } => self.check_key(),
            Command::Archive { call: ArchiveCall::Export, .. } => {
                self.check_account("cs", "l").and(self.check_account("o", "r"))
            }
            Command::Archive { call: ArchiveCall::Import, .. } => {
                [("c", "w"), ("c", "d"), ("o", "a"), ("o", "u")]
                    .iter()
                    .try_for_each(|(types, letter)| self.check_account(types, letter))
            }
            Command::Schema(change) => self.check_schema_change(change),
            Command::Watch { .. } | Command::Close => bail!(InvalidArgument, "a server has no such call"),
        }
    }

    pub fn check_call(&self, call: &Call) -> Result<()> {
        call.tables.iter().try_for_each(|table| self.rights(table)?.check_read())?;
        match call.need() {
            Need::Nothing => Ok(()),
            Need::ListTables => self.check_account("cs", "l"),
            Need::Write(table, needed) => {
                let rights = self.rights(table)?;
                require(rights.add || !needed.add, "INSERT and REPLACE need the permission a")?;
                require(rights.update || !needed.update, "UPDATE and REPLACE need the permission u")?;
                require(rights.delete || !needed.delete, "DELETE needs the permission d")
            }
        }
    }

    fn check_schema_change(&self, change: &SchemaChange) -> Result<()> {
        match change {
            SchemaChange::CreateTable(_) => self.check_account("c", "cw"),
            SchemaChange::Declare(_) | SchemaChange::CreateTunnel { .. } => self.check_account("c", "w"),
            SchemaChange::DropTable { .. } | SchemaChange::DropTunnel { .. } => self.check_account("c", "d"),
            // Lowering a limit deletes cells.
            SchemaChange::AlterTable { .. } => self.check_account("c", "w").and(self.check_account("c", "d")),
            SchemaChange::SetPolicies { .. } => self.check_key(),
            SchemaChange::SetProperties(_) => self.check_account("s", "w"),
        }
    }
}
