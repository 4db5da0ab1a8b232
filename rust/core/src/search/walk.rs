//! One walk of the donor tree on behalf of a whole block of queries.
//!
//! A set of lanes is a `u64` with one bit per query.

use super::tree::Node;

pub trait Visitor {
    /// The lanes for which the node's box may still hold a useful donor.
    fn lanes_that_reach(&self, node: usize) -> u64;
    /// Whether the lanes should visit the left child first.
    fn prefers_left(&self, node: &Node, lanes: u64) -> bool;
    fn scan(&mut self, node: usize, lanes: u64);
}

/// `waiting` is only working space.
#[inline(always)]
pub fn walk(
    visitor: &mut impl Visitor,
    nodes: &[Node],
    scan_size: usize,
    busy: u64,
    waiting: &mut Vec<usize>,
) {
    // Until the first scan, every query reaches everything. The last block took much the same
    // path, so here a branch is predictable.
    let mut index = 0;
    while !nodes[index].is_scanned(scan_size) {
        let (left, right) = (index + 1, index + nodes[index].right as usize);
        if visitor.prefers_left(&nodes[index], busy) {
            waiting.push(right);
            index = left;
        } else {
            waiting.push(left);
            index = right;
        }
    }
    let mut lanes = busy;
    loop {
        let node = &nodes[index];
        if lanes != 0 && !node.is_scanned(scan_size) {
            let (left, right) = (index + 1, index + node.right as usize);
            index = std::hint::select_unpredictable(visitor.prefers_left(node, lanes), left, right);
            waiting.push(left + right - index);
        } else {
            if lanes != 0 {
                visitor.scan(index, lanes);
            }
            let Some(next) = waiting.pop() else { return };
            index = next;
        }
        lanes = visitor.lanes_that_reach(index);
    }
}
