//! Connected groups, which recursive SQL would take a pass per step of the longest chain to find.

/// Each key of these pairs, in order, with the least key that a chain of pairs leads to from it.
pub(super) fn least_members<'a>(pairs: impl Iterator<Item = [&'a str; 2]> + Clone) -> Vec<(&'a str, &'a str)> {
    let mut keys: Vec<&str> = pairs.clone().flatten().collect();
    keys.sort_unstable();
    keys.dedup();
    let mut parents: Vec<usize> = (0..keys.len()).collect();
    for pair in pairs {
        let [a, b] = pair.map(|key| root(&mut parents, keys.partition_point(|known| *known < key)));
        parents[a.max(b)] = a.min(b);
    }
    (0..keys.len()).map(|at| (keys[at], keys[root(&mut parents, at)])).collect()
}

fn root(parents: &mut [usize], mut at: usize) -> usize {
    while parents[at] != at {
        parents[at] = parents[parents[at]];
        at = parents[at];
    }
    at
}

#[cfg(test)]
mod tests {
    #[test]
    fn chains_join_and_others_stay_apart() {
        let members = super::least_members([["d", "c"], ["y", "x"], ["b", "a"], ["b", "d"]].into_iter());
        assert_eq!(members, [("a", "a"), ("b", "a"), ("c", "a"), ("d", "a"), ("x", "x"), ("y", "x")]);
    }
}
