"""The likelihood of a linear mixed model and its optimum, from cross products. Nothing here knows names or rows.

Rows are multiplied by the roots of their weights, so the response has covariance σ²V, with V = I + ZGZ'. G repeats one
small matrix for each level of each random term. The distinct entries of those small matrices are the *parameters*.

The grouping factor with the most effects is eliminated level by level, and then each factor that it is nested in. These
are the *nested* factors, and an array over their levels has the levels on its last axis. The other factors are
*crossed*, and are eliminated together as one dense matrix. The *shared* columns, which any level may meet, are the
fixed effects, the response and the crossed effects, in that order.
"""
