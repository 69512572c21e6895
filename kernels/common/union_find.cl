// Lock-free union-find.

// It returns the loop's own variable: llvmpipe loses the result of an atomic in a work-item that leaves a loop early.
static inline int find_root(global int *parents, int node)
{
    for (int parent; (parent = atomic_or(parents + node, 0)) != node;) {
        const int grandparent = atomic_or(parents + parent, 0);
        atomic_min(parents + node, grandparent);
        node = grandparent;
    }
    return node;
}
