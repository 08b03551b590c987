//! Keeps the plans of selects, so that one that comes again with other parameters is not planned anew.

use std::cell::RefCell;
use std::rc::Rc;

use hashbrown::HashMap;

use super::plan::Program;
use crate::table::catalog::Catalog;

const MOST_PLANS: usize = 256;

pub struct Prepared {
    pub program: Program,
    pub tables: Vec<String>,
    pub parameters: usize,
    pub is_confined: bool,
}

#[derive(Default)]
pub struct Plans {
    /// The one that they hold for.
    catalog: RefCell<Rc<Catalog>>,
    by_text: RefCell<HashMap<String, Rc<Prepared>>>,
}

impl Plans {
    pub fn has(&self, text: &str) -> bool {
        self.by_text.borrow().contains_key(text)
    }

    pub fn get(&self, catalog: &Rc<Catalog>, text: &str) -> Option<Rc<Prepared>> {
        self.by_text.borrow().get(text).filter(|_| Rc::ptr_eq(&self.catalog.borrow(), catalog)).cloned()
    }

    pub fn keep(&self, catalog: &Rc<Catalog>, text: &str, prepared: Rc<Prepared>) {
        let mut plans = self.by_text.borrow_mut();
        if !Rc::ptr_eq(&self.catalog.replace(catalog.clone()), catalog) || plans.len() == MOST_PLANS {
            plans.clear();
        }
        plans.insert(text.to_owned(), prepared);
    }
}
