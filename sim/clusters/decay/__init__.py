"""The statistical decay of hot fragments. `chain.py` joins the stages."""
