// Lock-free union-find over `parents`, in which a root is its own parent.
// A parent's index must be lower than its child's, so that the roots do not depend on the order of the unions.

// Returns a node's root, and halves the path to it. The result is the loop's own variable, because llvmpipe loses the
// result of an atomic in a work-item that leaves a loop early.
static inline int find_root(global int *parents, int node)
{
    for (int parent; (parent = atomic_or(parents + node, 0)) != node;) {
        const int grandparent = atomic_or(parents + parent, 0);
        atomic_min(parents + node, grandparent);
        node = grandparent;
    }
    return node;
}
