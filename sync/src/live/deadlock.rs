//! Finds cycles of threads that wait for each other.
//!
//! A waiter gets its lock only when *every* blocker has moved on, so any cycle in the graph
//! from waiters to their blockers is a deadlock. The graph has to be true of one moment, which
//! `waited_locks` sees to.

use super::view::{Access, LockState, Party, Who};
use std::collections::HashMap;

/// Who keeps a waiter from its lock, as an index into that lock's lists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocker {
    /// One of its holders.
    Holder(usize),
    /// A waiting writer that the reader may not overtake.
    Writer(usize),
}

/// One wait in a cycle. Its blocker is the next link's waiter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Link {
    /// An index into the locks.
    pub lock: usize,
    /// An index into that lock's waiters.
    pub waiter: usize,
    /// Who is in its way.
    pub blocker: Blocker,
}

/// A deadlock.
pub type Cycle = Vec<Link>;

/// Who waits for whom. Its nodes are the waits that no timeout will end.
pub struct WaitGraph<'a> {
    locks: &'a [LockState],
    /// Each node's lock and waiter.
    waits: Vec<(usize, usize)>,
    /// By lock, an index and a node. Writers all wait for the same holders, so the first stands for
    /// the rest.
    first_writers: Vec<Option<(usize, usize)>>,
    /// Likewise. Only a holder that waits itself can continue a cycle.
    waiting_holders: Vec<Vec<(usize, usize)>>,
}

impl<'a> WaitGraph<'a> {
    /// The graph of `locks`.
    pub fn new(locks: &'a [LockState]) -> Self {
        let mut waits = Vec::new();
        let mut node_of = HashMap::new();
        let mut first_writers = vec![None; locks.len()];
        for (lock, state) in locks.iter().enumerate() {
            for (index, waiter) in state.waiters.iter().enumerate().filter(|(_, w)| !w.timed) {
                if writes(waiter.access) {
                    first_writers[lock].get_or_insert((index, waits.len()));
                }
                node_of.insert(identity(waiter), waits.len());
                waits.push((lock, index));
            }
        }
        let waiting_holders = |lock: &LockState| {
            let holders = lock.holders.iter().enumerate();
            holders
                .filter_map(|(index, holder)| Some((index, *node_of.get(&identity(holder))?)))
                .collect()
        };
        let waiting_holders = locks.iter().map(waiting_holders).collect();
        WaitGraph {
            locks,
            waits,
            first_writers,
            waiting_holders,
        }
    }

    /// Cycles that share no thread. Every other cycle has a thread in one of these.
    pub fn cycles(&self) -> Vec<Cycle> {
        disjoint_cycles(self.waits.len(), |node| self.edges(node))
    }

    /// The waiters of one of [`Self::cycles`], and of all the cycles that are entangled with it.
    pub fn entangled(&self, cycle: &Cycle) -> Vec<&'a Party> {
        let start = self
            .waits
            .partition_point(|&wait| wait < (cycle[0].lock, cycle[0].waiter));
        // Of those that it waits for, directly or not, find the ones that also wait for it.
        let mut waited_for_by = HashMap::from([(start, Vec::new())]);
        let mut unexplored = vec![start];
        while let Some(node) = unexplored.pop() {
            for (_, next) in self.edges(node) {
                unexplored.extend((!waited_for_by.contains_key(&next)).then_some(next));
                waited_for_by.entry(next).or_default().push(node);
            }
        }
        let (mut parties, mut unexplored) = (Vec::new(), vec![start]);
        while let Some(node) = unexplored.pop() {
            if let Some(behind) = waited_for_by.remove(&node) {
                let (lock, waiter) = self.waits[node];
                parties.push(&self.locks[lock].waiters[waiter]);
                unexplored.extend(behind);
            }
        }
        parties
    }

    /// Each blocker of `node` that is a node itself.
    fn edges(&self, node: usize) -> impl Iterator<Item = (Link, usize)> {
        let (lock, waiter) = self.waits[node];
        let state = &self.locks[lock];
        let wanted = state.waiters[waiter].access;
        let holders = self.waiting_holders[lock]
            .iter()
            .filter(move |(holder, _)| excludes(state.holders[*holder].access, wanted))
            .map(|&(holder, next)| (Blocker::Holder(holder), next));
        let writer = self.first_writers[lock]
            .filter(|&(writer, _)| !writes(wanted) && writer < waiter)
            .map(|(writer, next)| (Blocker::Writer(writer), next));
        let link = move |blocker| Link {
            lock,
            waiter,
            blocker,
        };
        holders
            .chain(writer)
            .map(move |(blocker, next)| (link(blocker), next))
    }
}

/// A thread's name may be std's in one place, and the kernel's in another.
fn identity(party: &Party) -> Result<u64, &Who> {
    match &party.who {
        Who::Thread { id, .. } => Ok(*id),
        task => Err(task),
    }
}

fn writes(access: Access) -> bool {
    matches!(access, Access::Exclusive | Access::Upgrade)
}

fn excludes(held: Access, wanted: Access) -> bool {
    match (held, wanted) {
        (Access::Permits(_), _) | (_, Access::Permits(_)) => false,
        (Access::Shared, _) => writes(wanted),
        // An upgrader's own hold is the only upgradable one.
        (Access::Upgradable | Access::Upgrade, _) => {
            matches!(wanted, Access::Exclusive | Access::Upgradable)
        }
        (Access::Exclusive, _) => true,
    }
}

/// Depth first, on a stack of its own: a chain may be as long as there are threads.
fn disjoint_cycles<E: Iterator<Item = (Link, usize)>>(
    nodes: usize,
    edges_from: impl Fn(usize) -> E,
) -> Vec<Cycle> {
    #[derive(Clone, Copy, PartialEq)]
    enum Mark {
        Unseen,
        OnPathAt(usize),
        Done,
    }

    let mut marks = vec![Mark::Unseen; nodes];
    let mut cycles = Vec::new();
    for root in 0..nodes {
        if marks[root] != Mark::Unseen {
            continue;
        }
        marks[root] = Mark::OnPathAt(0);
        let mut path = vec![(root, edges_from(root))];
        // `links[i]` leads from `path[i]` to `path[i + 1]`.
        let mut links = Vec::new();
        while let Some((_, edges)) = path.last_mut() {
            let keep = match edges.next().map(|(link, next)| (link, next, marks[next])) {
                Some((_, _, Mark::Done)) => continue,
                Some((link, next, Mark::Unseen)) => {
                    marks[next] = Mark::OnPathAt(path.len());
                    path.push((next, edges_from(next)));
                    links.push(link);
                    continue;
                }
                Some((link, _, Mark::OnPathAt(start))) => {
                    links.push(link);
                    cycles.push(links[start..].to_vec());
                    start
                }
                None => path.len() - 1,
            };
            for (node, _) in path.drain(keep..) {
                marks[node] = Mark::Done;
            }
            links.truncate(keep.saturating_sub(1));
        }
    }
    cycles
}

#[cfg(all(test, not(spanlock_loom)))]
mod tests {
    use Access::{Exclusive, Shared, Upgradable, Upgrade};

    use super::*;

    /// Parties are a thread's number and its access.
    fn lock(address: usize, holders: &[(u64, Access)], waiters: &[(u64, Access)]) -> LockState {
        let party = |&(id, access)| Party::new(Who::Thread { id, name: None }, access, None);
        LockState {
            address,
            sight: crate::live::Sight::Full,
            name: None,
            kind: "RwLock",
            holders: holders.iter().map(party).collect(),
            waiters: waiters.iter().map(party).collect(),
        }
    }

    /// The threads of each cycle, after checking that its links join up.
    fn threads(locks: &[LockState]) -> Vec<Vec<u64>> {
        let waiter = |link: &Link| &locks[link.lock].waiters[link.waiter].who;
        let check = |(link, next): (&Link, &Link)| {
            let blocker = match link.blocker {
                Blocker::Holder(index) => &locks[link.lock].holders[index],
                Blocker::Writer(index) => &locks[link.lock].waiters[index],
            };
            assert_eq!(&blocker.who, waiter(next));
            match waiter(link) {
                Who::Thread { id, .. } => *id,
                Who::Task(_) => unreachable!(),
            }
        };
        WaitGraph::new(locks)
            .cycles()
            .iter()
            .map(|cycle| {
                cycle
                    .iter()
                    .zip(cycle.iter().cycle().skip(1))
                    .map(check)
                    .collect()
            })
            .collect()
    }

    #[test]
    fn threads_queued_behind_a_cycle_are_not_in_it() {
        let locks = [
            lock(1, &[(1, Exclusive)], &[(9, Exclusive), (2, Exclusive)]),
            lock(2, &[(2, Exclusive)], &[(1, Exclusive)]),
        ];
        assert_eq!(threads(&locks), [[1, 2]]);
    }

    #[test]
    fn cycles_that_share_a_thread_are_entangled_and_bystanders_are_not() {
        let locks = [
            lock(
                1,
                &[(1, Exclusive)],
                &[(9, Exclusive), (2, Shared), (3, Shared)],
            ),
            lock(
                2,
                &[(2, Shared), (3, Shared), (4, Shared)],
                &[(1, Exclusive)],
            ),
            lock(3, &[(5, Exclusive)], &[(4, Exclusive)]),
            lock(4, &[(1, Exclusive)], &[(8, Exclusive)]),
        ];
        let graph = WaitGraph::new(&locks);
        let [cycle] = &graph.cycles()[..] else {
            panic!("not one cycle")
        };
        let parties = graph.entangled(cycle);
        let has = |id| {
            parties
                .iter()
                .any(|party| party.who == Who::Thread { id, name: None })
        };
        assert_eq!(Vec::from_iter((0..10).filter(|&id| has(id))), [1, 2, 3, 9]);
        assert_eq!(parties.len(), 4);
    }

    #[test]
    fn a_cycle_through_a_timeout_is_no_deadlock() {
        let mut locks = [lock(1, &[(1, Shared)], &[(2, Exclusive), (1, Shared)])];
        locks[0].waiters[0].timed = true;
        assert!(threads(&locks).is_empty());
    }

    #[test]
    fn a_reader_is_stuck_only_behind_a_writer() {
        let holder = [(1, Shared)];
        assert_eq!(
            threads(&[lock(1, &holder, &[(2, Exclusive), (1, Shared)])]),
            [[2, 1]]
        );
        assert!(threads(&[lock(1, &holder, &[(1, Shared), (2, Exclusive)])]).is_empty());
        assert!(threads(&[lock(1, &holder, &[(2, Exclusive), (3, Shared)])]).is_empty());
    }

    #[test]
    fn an_upgrade_waits_for_readers_and_not_for_its_own_hold() {
        let upgrading = [(1, Upgrade)];
        assert!(threads(&[lock(1, &[(1, Upgradable), (2, Shared)], &upgrading)]).is_empty());
        assert_eq!(
            threads(&[lock(1, &[(1, Upgradable), (1, Shared)], &upgrading)]),
            [[1]]
        );
    }

    #[test]
    fn a_ring_of_any_length_is_found() {
        const THREADS: u64 = 20_000;
        let ring: Vec<_> = (0..THREADS)
            .map(|n| {
                lock(
                    n as usize,
                    &[(n, Exclusive)],
                    &[((n + 1) % THREADS, Exclusive)],
                )
            })
            .collect();
        assert_eq!(threads(&ring)[0].len(), THREADS as usize);
        assert!(threads(&ring[1..]).is_empty());
    }

    /// The oracle lets threads finish, one by one, until none can.
    #[test]
    fn without_the_reported_threads_all_others_can_finish() {
        let mut random = fastrand::Rng::with_seed(11);
        for _ in 0..2000 {
            let readers: Vec<Vec<u64>> = (0..8)
                .map(|_| (0..8).filter(|_| random.u8(..7) == 0).collect())
                .collect();
            let locks: Vec<_> = (0..8)
                .map(|n| {
                    let holders: Vec<_> = readers[n].iter().map(|&id| (id, Shared)).collect();
                    lock(n, &holders, &[(n as u64, Exclusive)])
                })
                .collect();

            let mut finished = [false; 8];
            for thread in threads(&locks).concat() {
                assert!(!finished[thread as usize], "cycles overlap");
                finished[thread as usize] = true;
            }
            for thread in (0..8).cycle().take(64) {
                finished[thread] |= readers[thread].iter().all(|&id| finished[id as usize]);
            }
            assert_eq!(finished, [true; 8], "a cycle was missed in {readers:?}");
        }
    }
}
