# Rewrites a model whenever it changes: make MODEL=path/to/model.pt2

PT2OPT ?= pt2opt
MODEL ?= ../tiny/model.json

optimized.pt2: $(MODEL)
	$(PT2OPT) rewrite $< -o $@ -p default,strip --check --report report.html
