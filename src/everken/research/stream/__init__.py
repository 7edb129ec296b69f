"""VC-BML's protocol: few-shot tasks from one data set after another."""
