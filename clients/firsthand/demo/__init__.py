"""`firsthand demo`: one small agent, run twice under the real witnesses. Only its model is scripted."""
