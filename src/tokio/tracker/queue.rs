//! A lock's waiters in the order of their arrival. Most leave from the front, but any may.

use std::collections::VecDeque;

/// Names a waiter. Later arrivals have greater tickets, also across a fork.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket {
    generation: u64,
    number: u64,
}

/// The places that are kept however few wait.
const SPARE: usize = 8;

pub struct Queue<T> {
    /// One that leaves from the middle leaves a gap, until there are more gaps than waiters.
    places: VecDeque<(u64, Option<T>)>,
    len: usize,
    next: Ticket,
}

impl<T> Queue<T> {
    pub fn new(generation: u64) -> Self {
        Self {
            places: VecDeque::new(),
            len: 0,
            next: Ticket {
                generation,
                number: 0,
            },
        }
    }

    pub fn next_ticket(&self) -> Ticket {
        self.next
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.places.iter().filter_map(|(_, place)| place.as_ref())
    }

    /// Those with this ticket of the queue's, or a later one.
    pub fn since(&mut self, first: Ticket) -> impl Iterator<Item = &mut T> {
        let places = self.places.range_mut(self.position(first.number)..);
        places.filter_map(|(_, place)| place.as_mut())
    }

    pub fn push(&mut self, waiter: T) -> Ticket {
        let ticket = self.next;
        self.places.push_back((ticket.number, Some(waiter)));
        self.next.number += 1;
        self.len += 1;
        ticket
    }

    pub fn get_mut(&mut self, ticket: Ticket) -> Option<&mut T> {
        self.place(ticket)?.as_mut()
    }

    pub fn remove(&mut self, ticket: Ticket) -> Option<T> {
        let waiter = self.place(ticket)?.take()?;
        self.len -= 1;
        while let Some((_, None)) = self.places.front() {
            self.places.pop_front();
        }
        if self.places.len() > 2 * self.len + SPARE {
            self.places.retain(|(_, place)| place.is_some());
        }
        if self.places.capacity() > 4 * (self.places.len() + SPARE) {
            self.places.shrink_to(2 * self.places.len() + SPARE);
        }
        Some(waiter)
    }

    fn place(&mut self, ticket: Ticket) -> Option<&mut Option<T>> {
        let (number, place) = self.places.get_mut(self.position(ticket.number))?;
        (*number == ticket.number && ticket.generation == self.next.generation).then_some(place)
    }

    /// Of the first place with this number or a later one.
    fn position(&self, number: u64) -> usize {
        let first = self.places.front().map_or(0, |place| place.0);
        let guess = number.wrapping_sub(first) as usize;
        match self.places.get(guess) {
            Some(place) if place.0 == number => guess,
            _ => self.places.partition_point(|place| place.0 < number),
        }
    }
}

#[cfg(all(test, not(spanlock_loom)))]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_agrees_with_a_map_and_keeps_no_room_for_those_who_left() {
        let (mut queue, mut map) = (Queue::new(1), BTreeMap::new());
        let (mut rng, mut tickets) = (fastrand::Rng::with_seed(1), Vec::new());
        // The first never leaves.
        map.insert(queue.push(0), 0);
        for step in 1..6000 {
            if tickets.is_empty() || rng.u8(..4) < [3, 1][step / 1000 % 2] {
                tickets.push(queue.push(step));
                map.insert(tickets[tickets.len() - 1], step);
                continue;
            }
            let ticket = tickets.swap_remove(rng.usize(..tickets.len()));
            let inherited = Ticket {
                generation: 0,
                ..ticket
            };
            assert_eq!(queue.remove(inherited), None);
            assert_eq!(queue.remove(ticket), map.remove(&ticket));
            assert_eq!(queue.get_mut(ticket), None);
            assert!(queue.iter().eq(map.values()));
            assert!(
                queue
                    .since(ticket)
                    .eq(map.range_mut(ticket..).map(|it| it.1))
            );
            assert!(queue.places.capacity() <= 8 * (map.len() + SPARE));
        }
    }
}
