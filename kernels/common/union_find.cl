// Lock-free union-find over `parents`, in which a root is its own parent.
// A parent's index must be lower than its child's, so that the roots do not depend on the order of the unions.

// Node 0 is always a root, and is never read, since every work-item would wait for its turn at it.
// NVIDIA serves a volatile load from the same cache as an atomic, but to many work-items at once.
static inline int parent_of(global int *parents, int node)
{
    return !node ? 0 : NVIDIA ? ((volatile global int *)parents)[node] : atomic_or(parents + node, 0);
}

// Returns a node's root, and halves the path to it. The result is the loop's own variable, because llvmpipe loses the
// result of an atomic in a work-item that leaves a loop early.
static inline int find_root(global int *parents, int node)
{
    for (int parent; (parent = parent_of(parents, node)) != node;) {
        const int grandparent = parent_of(parents, parent);
        if (grandparent != parent)
            atomic_min(parents + node, grandparent);
        node = grandparent;
    }
    return node;
}

static inline void unite(global int *parents, int a, int b)
{
    while ((a = find_root(parents, a)) != (b = find_root(parents, b)))
        atomic_cmpxchg(parents + max(a, b), max(a, b), min(a, b));
}
