"""Fitted predictors, calibration, conformal intervals, novelty detection and imputation.

A fitted table model is one immutable value, which contains::

    FittedTable             targets, calibration and novelty bounds
      IndexedTable          rows, encoder, filter and the primary MetricIndex; needs no target
      Member, ...           one neighbor model of the mixture: vote parameters, share, adjustment
        MetricIndex         a fitted metric and the search index of its points

`IndexedTable` turns input into `Queries`. For each member, a `NeighborPredictor` searches and
votes, which gives `RawPredictions`; `FittedTable` mixes and calibrates them.
"""
