"""The split search for classes, which tries 16 cuts of one feature at once, one in each SIMD lane.

A node keeps the rows of each class together, in a *run*. Each row is compared with all the cuts,
and its weight is added in the lanes where it lies to the right. Here are four rows, and four of
the lanes::

    class  weight  code        cuts:    7   3   9   4
      a      1      7                   .   1   .   1
      a      2      9                   2   2   .   2
                              a has     2   3   0   3    of its 3 on the right
      b      1      3                   .   .   .   .
      b      1      4                   .   1   .   .
                              b has     0   1   0   0    of its 2

The cut at 4 has all of a and none of b on its right, so it wins. That takes no ranges, histograms
or sorting, and one way serves nodes of every size.

1. `runs` finds where each class's rows end.
2. `cuts` chooses a feature's cuts. In a small node, or a column of few values, that is all of them.
3. `sums` adds up the weights, as above.
4. `gains` turns them into the gain of each cut, and `trying` names the best.
5. `search` draws the node's features for those steps, and then looks closer at the winner.
6. `moving` parts the rows.

`splitter` joins these steps for the grower, and `table` lays out the codes.
"""
