"""`certshift adopt`: from a live Gateway to the stack file that moves its apps."""
