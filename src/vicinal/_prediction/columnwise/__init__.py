"""Prediction of each column of a table from the others, for imputation and the audit.

Each column gets a learned metric over a bounded number of predictors, sample rows and donors, so
the total cost is linear in rows and in columns.
"""
