"""The split search that takes 16 features at a time, one in each SIMD lane.

Most nodes of a deep tree have only a few rows, so there is little to vectorise within one feature.
Across features there always is. For each block of up to 16 features the search has three stages:

1. `blocks` finds the range of each feature in the node's `copies`.
2. `comparing` or `histograms` adds up the rows on the left of each cut. `search` chooses which.
3. `scan` turns those sums into gains, and keeps the best cut.

It serves squared error. For extra trees it also serves Gini impurity, which is the squared error of
the class indicators. `targets` prepares either for the same three stages.
"""
