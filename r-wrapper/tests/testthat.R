library(testthat)
library(cfmatch)

test_check("cfmatch")
